#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/clock.h"
#include "core/job.h"
#include "health/document/document.h"

namespace caravan::health::digest {

struct Options {
  std::vector<std::string> places;  // One database, or logs: files, folders and globs.
  std::optional<Time> since;
  std::optional<Time> until;                       // Not included.
  std::optional<std::chrono::minutes> log_offset;  // From UTC, in place of the logs' own zones.
  size_t top = 20;
  bool literals = false;  // Keep each shape's slowest statement as it was written.
};

/// What some statements cost.
struct Cost {
  int64_t calls = 0;
  double seconds = 0;
  double max_seconds = 0;
  int64_t errors = 0;
  int64_t cancelled = 0;  // Among the errors: by a timeout or by hand.
  int64_t temp_bytes = 0;
  double lock_seconds = 0;

  Cost& operator+=(const Cost& other);
  [[nodiscard]] double mean_seconds() const;
  /// What rankings go by: time, with a little for each call and each spilled byte, since a log may
  /// have no durations.
  [[nodiscard]] double weight() const;
};

struct Advice {
  std::string rule;  // `spill`
  std::string text;
};

/// The statements that differ only in their literals.
struct Shape {
  std::string id;  // The same in every run.
  std::string text;
  Cost cost;
  bool partial = false;  // Its early calls may have been forgotten, to make room.
  std::vector<std::pair<std::string, Cost>> users;  // The heaviest first.
  std::string last_error;                           // An SQLSTATE.
  std::string slowest;                              // With Options::literals.
  std::vector<Advice> advice;
};

struct User {
  std::string name;
  Cost cost;
  std::vector<Shape> shapes;  // The worst few, with this user's part of their cost.
};

/// Who sends small queries to the catalog. What the source does not tell is empty.
struct CatalogClient {
  std::string user;
  std::string database;
  std::string application;
  std::string host;
  Cost cost;
  std::string example;
  std::optional<double> per_day;  // Unless the period is too short, or unknown.
  bool is_storm = false;
};

struct Report {
  std::string source;  // For people.
  std::string first;   // The times of the first statement and the last, as the log spells them.
  std::string last;
  int64_t files = 0;
  int64_t bytes = 0;  // Unpacked.
  int64_t records = 0;
  int64_t damaged = 0;  // Pieces that were no whole record.
  Cost total;
  bool forgot = false;  // There were too many shapes to keep the lightest.

  // The heaviest first.
  std::vector<Shape> shapes;
  std::vector<Shape> failing;  // By their errors, since a log has no time for a call that fails.
  std::vector<User> users;
  std::vector<CatalogClient> catalog_clients;
};

/// Reads the logs, or a database's pg_stat_statements, in constant memory. Unless
/// Options::literals is set, no literal, comment, parameter or error message gets into the report.
Report Digest(const Options& options, Job& job);

document::Document Present(const Report& report, const std::vector<std::string>& notes);

}  // namespace caravan::health::digest
