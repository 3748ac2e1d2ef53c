#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/job.h"
#include "health/document/document.h"
#include "health/query/bounds.h"

namespace caravan::health::bench {

struct Options {
  struct Database {
    std::string url;
    std::string name;  // Empty: it is named for its kind or its address.
  };

  std::vector<Database> databases;
  std::string queries;  // A folder of .sql files, or one file.
  query::Bounds bounds;
  int runs = 3;
  std::string plans;  // A folder to write them to.
};

/// How one query went on one database.
struct Outcome {
  enum class Status : std::uint8_t { kDone, kFailed, kTimedOut };

  Status status = Status::kDone;
  std::vector<double> runs;  // The seconds of those that ended well.
  int64_t rows = 0;
  std::string error;
  std::string state;  // The SQLSTATE, if the server refused it.
  std::string plan;

  [[nodiscard]] bool is_done() const { return status == Status::kDone; }
  /// The median. Only if it is done.
  [[nodiscard]] double seconds() const;
};

/// `ok`, `failed` or `timeout`
std::string_view Name(Outcome::Status status);

struct Query {
  std::string name;
  std::vector<Outcome> outcomes;  // By database.
  std::string difference;         // Empty if all that answered gave the same rows.
  bool rounded = false;           // They are the same only but for the last digits of some numbers.

  [[nodiscard]] int64_t answers() const;
};

struct Report {
  struct Database {
    std::string name;
    std::string label;  // The URL with no password.
    std::string kind;
  };

  std::vector<Database> databases;
  std::vector<Query> queries;
  double timeout = 0;
  int runs = 0;

  /// Whether any query failed, timed out, or gave different rows.
  [[nodiscard]] bool has_problems() const;
};

/// Runs each query on each database, one at a time and read-only. Throws if there are no queries
/// or a database is out of reach at the start; any later failure is part of the report.
Report Run(const Options& options, Job& job);

document::Document Present(const Report& report, bool with_plans);

}  // namespace caravan::health::bench
