#pragma once

// What caravan.toml tells the service. Everything goes by its name in [places].

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/names.h"
#include "follow/database.h"
#include "follow/pauses.h"
#include "service/config/schedule.h"
#include "service/endpoint.h"
#include "service/views.h"

namespace caravan::service {

struct WorkerEntry;

/// A database, as a source or a target.
struct Cluster {
  Limits limits;  // For each run.
  follow::DatabaseOptions options;
  bool on_segments = false;
  std::string segment_program;
  bool take_over = false;
};

/// A store or an archive.
struct Shelf {
  enum class Use : std::uint8_t { kMirrors, kStream, kArchive };

  Use use = Use::kMirrors;
  std::string source;
  std::vector<std::string> copies;  // Second stores.
  std::optional<std::chrono::microseconds> keep;
  Schedule expiry{std::chrono::days(1)};
  std::optional<follow::Window> quiet_hours;
  int64_t max_chain = 0;
  std::string signature;  // Changes with where its tables go.
};

struct Mirror {
  std::string name;
  std::string source;
  std::string store;
  std::vector<std::string> targets;
  warehouse::TableChoice choice;
  std::vector<TablePattern> patterns;  // Those of `choice`.
  std::vector<TablePattern> excluded;
  std::optional<Schedule> backups;

  [[nodiscard]] bool Covers(const TableName& table) const;
};

struct Queue {
  std::string name;
  std::string place;
  std::string label;  // Of its [[queue]]; empty for the place's own.
  int priority = 0;
  std::vector<TablePattern> patterns;
  std::map<JobKind, int> limits;  // For each kind of work that the place has; 0 is the place's.
};

struct Config {
  using Duration = std::chrono::microseconds;

  Endpoint endpoint;
  std::string state;
  std::string webhook;  // A secret.
  Duration history = std::chrono::days(30);
  Duration check_every = std::chrono::hours(1);
  Duration retry_after = std::chrono::seconds(1);
  int attempts = 6;
  Limits limits;

  std::map<std::string, std::string> places;  // URLs and paths, which may hold secrets.
  std::map<std::string, Cluster> clusters;
  std::map<std::string, Shelf> shelves;
  std::map<std::string, Duration> max_lags;  // For each target and second store.
  std::vector<Mirror> mirrors;
  std::vector<Queue> queues;
  std::vector<std::shared_ptr<const WorkerEntry>> workers;

  /// Of all mirrors of that store that cover the table.
  [[nodiscard]] std::set<std::string> TargetsOf(const std::string& store,
                                                const TableName& table) const;
  /// Of all its mirrors.
  [[nodiscard]] std::set<std::string> TargetsOf(const std::string& store) const;
  [[nodiscard]] const Queue* FindQueue(const std::string& name) const;
  /// The [[queue]] that is `asked` for, or else the most urgent whose patterns match, or else the
  /// place's own. Null if the place has no work.
  [[nodiscard]] const Queue* QueueFor(const std::string& place, const TableName& table,
                                      const std::string& asked) const;
  /// How long to wait after so many failures in a row.
  [[nodiscard]] Duration BackOff(int64_t failures, Duration most) const;
};

/// Connects to nothing. `limits` are for each run, unless the file says otherwise. Throws
/// Error(kUsage), naming the line.
Config ReadConfig(const std::string& path, const Limits& limits);

}  // namespace caravan::service
