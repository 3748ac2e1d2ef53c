#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/clock.h"
#include "core/job.h"

namespace caravan::health::doctor {

enum class Severity : std::uint8_t { kInfo, kWarning, kCritical };

/// `info`, `warning` or `critical`
std::string_view Name(Severity severity);

struct Finding {
  std::string check;   // `idle-in-transaction`
  std::string object;  // A table, a session, a slot, a segment, a setting.
  Severity severity = Severity::kInfo;
  std::string evidence;
  std::string fix;    // SQL, a command, or a step in words.
  double weight = 0;  // Ranks the findings of one check and severity: the heaviest first.
};

/// How one check went. One that is not kDone is also the object of a finding `not-checked`.
struct Outcome {
  enum class Status : std::uint8_t {
    kDone,
    kPartial,  // The role may not see everything, or some tables were locked.
    kFailed,
  };

  std::string check;
  std::string title;
  Status status = Status::kDone;
  std::string reason;  // Unless kDone.
  double seconds = 0;
};

/// `done`, `partial` or `failed`
std::string_view Name(Outcome::Status status);

/// Figures that a check gathered on its way, to be drawn as bars.
struct Measure {
  enum class Unit : std::uint8_t { kCount, kBytes, kSeconds, kPercent };
  struct Bar {
    std::string label;
    double value = 0;
  };

  std::string check;
  std::string title;
  Unit unit = Unit::kCount;
  std::vector<Bar> bars;
};

struct Report {
  std::string database;  // The URL with no password.
  std::string server;    // `Greenplum 6.24.3`
  Time time;
  double seconds = 0;
  std::vector<Finding> findings;  // The gravest first.
  std::vector<Outcome> checks;    // Those that apply to this kind of server.
  std::vector<Measure> measures;

  [[nodiscard]] int64_t count(Severity severity) const;
  /// Whether any finding is a warning or worse.
  [[nodiscard]] bool has_problems() const;
};

struct Options {
  using Duration = std::chrono::microseconds;

  std::string url;
  std::vector<std::string> only;  // Checks by name. Empty: all.
  std::vector<std::string> skipped;
  Duration timeout = std::chrono::seconds(30);  // For each check.

  // Where a warning starts.
  Duration idle_for = std::chrono::minutes(5);  // In a transaction.
  Duration open_for = std::chrono::hours(1);    // A transaction, or a prepared one.
  Duration blocked_for = std::chrono::seconds(30);
  Duration export_for = std::chrono::minutes(1);
  int64_t min_size = int64_t{1} << 20;  // Of a table, or of its skew or bloat.

  // By default they are told by their random_page_cost, or else by their names.
  std::vector<std::string> fast_tablespaces;
  std::vector<std::string> slow_tablespaces;

  // For the check of routes, as in warehouse::Access.
  std::string listen;
  std::string advertise;
  std::string tls_folder;
  bool allow_plaintext = false;
};

/// Runs the checks, and changes nothing. Throws if it cannot connect, is cancelled, or is given
/// the name of no check; a check that fails is part of the report.
Report Examine(const Options& options, Job& job);

/// The document that `caravan doctor --json` prints.
std::string ToJson(const Report& report);
/// For a terminal. Unless `all`, it has just the first few findings of each check.
std::string ToText(const Report& report, bool all);
/// One page that needs no other file.
std::string ToHtml(const Report& report);

}  // namespace caravan::health::doctor
