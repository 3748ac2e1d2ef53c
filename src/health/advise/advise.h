#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "health/document/document.h"
#include "health/query/bounds.h"

namespace caravan::health::advise {

struct Options {
  std::string url;
  std::string file;
  bool analyze = false;  // Run the query, to measure each step.
  bool check = false;    // Run the query and its rewrite, and compare them.
  query::Bounds bounds;
};

struct Finding {
  std::string check;  // `correlated-subquery`
  std::string object;
  bool is_warning = true;  // Or else only worth knowing.
  std::string evidence;
  std::string fix;

  bool operator==(const Finding&) const = default;
};

/// One node of the plan.
struct StepReport {
  std::string name;
  int depth = 0;
  std::optional<double> estimated_rows;  // Each time that it runs, and in each process.
  // With Options::analyze.
  std::optional<double> rows;
  double loops = 0;
  double seconds = 0;  // Its own, over all loops, without the steps below it.
};

struct Rewrite {
  std::string sql;
  std::vector<std::string> changes;
};

/// The query beside its rewrite.
struct Comparison {
  struct Run {
    double seconds = 0;  // The timeout, if it timed out.
    std::optional<int64_t> rows;
    bool timed_out = false;
    std::string error;
  };

  Run original;
  Run rewrite;
  std::optional<bool> same_rows;  // Unknown unless both ended.
  bool rounded = false;           // They are the same only but for the last digits of some numbers.
  std::string difference;

  /// How many times faster the rewrite is; at least, if the original timed out.
  [[nodiscard]] std::optional<double> speedup() const;
};

struct Report {
  std::string file;
  std::string database;  // The URL with no password.
  std::string kind;
  std::vector<Finding> findings;  // Warnings first.
  std::vector<StepReport> steps;  // Empty if the server gave no plan.
  std::optional<double> seconds;  // If it was run to its end for Options::analyze.
  std::optional<Rewrite> rewrite;
  std::vector<std::string> not_rewritten;  // The reasons.
  std::optional<Comparison> comparison;

  /// Whether there is a warning, or the rewrite failed its check.
  [[nodiscard]] bool has_problems() const;
};

/// Reads the plan of the one statement in a file, in read-only transactions that are rolled back.
/// Throws if the statement is wrong; a server that will not plan it is a finding.
Report Advise(const Options& options, Job& job);

document::Document Present(const Report& report);

}  // namespace caravan::health::advise
