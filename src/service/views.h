#pragma once

// What the service takes and shows. Sources, stores and targets go by their names in [places], and
// tables by their labels. A version of 0 means none.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/clock.h"

namespace caravan::service {

/// An event is never kCancelled: cancelling one of its jobs fails it.
enum class State : std::uint8_t { kQueued, kRunning, kDone, kFailed, kCancelled };
inline constexpr std::array<std::string_view, 5> kStateNames = {"queued", "running", "done",
                                                                "failed", "cancelled"};

enum class JobKind : std::uint8_t {
  kBackup,   // From a source into its store.
  kRestore,  // From a store to a target.
  kCopy,     // From a store to a second one.
  kRebase,
  kExpire,
};
inline constexpr std::array<std::string_view, 5> kJobKindNames = {"backup", "restore", "copy",
                                                                  "rebase", "expire"};

inline std::string_view NameOf(State state) { return kStateNames.at(static_cast<size_t>(state)); }
inline std::string_view NameOf(JobKind kind) { return kJobKindNames.at(static_cast<size_t>(kind)); }

inline constexpr int kMaxPage = 500;

struct Paging {
  std::string after;  // The `next` of the page before.
  int limit = 50;     // At most kMaxPage.
};

template <typename Item>
struct Page {
  std::vector<Item> items;
  std::string next;  // Empty on the last page.
};

/// An ETL job has changed a table.
struct Event {
  /// As the --diff-… options of `caravan backup`.
  struct Diff {
    std::string table;
    std::string column;
    std::string value;
    std::string previous;
    bool valid = true;
    std::vector<std::string> key;
    std::string delete_filter;
    std::optional<int64_t> rows;

    bool operator==(const Diff&) const = default;
  };

  std::string id;
  std::string source;
  std::string table;
  std::vector<std::string> partitions;
  std::optional<Diff> diff;
  std::string queue;  // The name of a [[queue]]; by default its patterns decide.

  bool operator==(const Event&) const = default;
};

/// One part of an event's way: its backup, a target, or a second store.
struct Step {
  std::string place;
  State state = State::kQueued;
  int64_t job = 0;    // 0 until there is one.
  std::string error;  // The latest, also while it waits to be tried again.
  std::optional<Time> finished;
};

struct EventView {
  Event event;
  State state = State::kQueued;  // Done once every target has applied it.
  std::string store;
  Time accepted;
  std::optional<Time> finished;
  int64_t version = 0;  // A version of the store that has its result.
  std::string error;
  Step backup;
  std::vector<Step> targets;
  std::vector<Step> copies;  // They do not count towards `state`.
};

struct EventFilter {
  std::optional<State> state;
  std::string table;
};

struct JobView {
  int64_t id = 0;
  JobKind kind = JobKind::kBackup;
  State state = State::kQueued;
  std::string queue;
  std::string place;  // The source, the target or the second store; for upkeep, the store.
  std::string store;
  std::string table;    // Empty if it concerns the whole store or mirror.
  std::string cause;    // "event", "schedule", "catch-up", "repair" or "request".
  std::string outcome;  // For people: "changes", "snapshot: …", "apply", "reload".
  int64_t events = 0;   // That were merged into it.
  int64_t version = 0;  // That it made or reached.
  int64_t rows = 0;     // So far, while it runs.
  int64_t bytes = 0;
  std::optional<double> progress;  // From 0 to 1, while it runs and if that is known.
  int attempts = 0;
  Time created;
  std::optional<Time> started;
  std::optional<Time> finished;
  std::optional<Time> retry_at;  // It is queued, and backing off.
  std::string error;
  std::string hint;
  bool is_open = false;  // It is not done, and no later job has taken over.
};

struct JobFilter {
  std::optional<State> state;
  std::optional<JobKind> kind;
  std::string queue;
  std::string place;
  std::string table;  // Its whole name.
  bool only_open = false;
};

/// Each place has a queue of its own name, whose limits and pause hold for all its work. A
/// [[queue]] adds one to it, named `PLACE.QUEUE`; those of higher priority go first.
struct QueueView {
  struct Lane {
    JobKind kind = JobKind::kBackup;  // kBackup, kRestore or kCopy.
    int limit = 0;        // Of runs at once, which small jobs share; for kCopy, of files.
    int64_t running = 0;  // Jobs.
    int64_t waiting = 0;
  };

  std::string name;
  std::string place;
  int priority = 0;
  bool paused = false;
  std::vector<Lane> lanes;  // Just the kinds of work that the place has.
};

inline constexpr int kMaxLimit = 64;

/// What is not given stays as it is. Limits are from 1 to kMaxLimit.
struct QueueChange {
  std::optional<bool> paused;
  std::optional<int> priority;
  std::optional<int> backup;
  std::optional<int> restore;
  std::optional<int> copy;
};

struct TargetView {
  std::string name;
  bool is_store = false;   // A second store.
  double lag_seconds = 0;  // The age of the oldest change that it lacks.
  bool is_late = false;    // Past `max_lag`.
  int64_t waiting = 0;     // Tables that it is behind on,
  int64_t failed = 0;      // and those among them that wait for a person.
  bool paused = false;
  std::string error;  // Why it cannot be reached.
};

/// What was finished in one stretch of time.
struct Throughput {
  Time time;  // Its start.
  int64_t events = 0;
  int64_t backup_rows = 0;
  int64_t backup_bytes = 0;
  int64_t restore_rows = 0;
  int64_t restore_bytes = 0;
  int64_t copy_bytes = 0;
  int64_t failures = 0;
};

struct Overview {
  Time started;
  std::string config_error;  // Why the last reload was refused.
  std::vector<TargetView> targets;
  int64_t tables = 0;
  int64_t open_events = 0;
  int64_t failed_events = 0;
  int64_t queued_jobs = 0;
  int64_t running_jobs = 0;
  int64_t failed_jobs = 0;
  int64_t step_seconds = 0;
  std::vector<Throughput> throughput;  // Oldest first, with no gaps.
};

/// One version of a table.
struct Link {
  int64_t version = 0;
  Time time;
  std::string kind;      // "snapshot", "changes" or "dropped".
  bool is_base = false;  // The latest version is read from here on.
  int64_t rows = 0;      // In its files.
  int64_t bytes = 0;
  std::string diff_value;
};

struct TableView {
  struct Target {
    std::string name;
    /// "following", "behind", "pinned", "held", "failed", "paused" or "missing".
    std::string state;
    int64_t applied = 0;
    double lag_seconds = 0;
    std::string error;
  };

  std::string store;
  std::string table;
  int64_t version = 0;  // Of its latest entry.
  int64_t links = 0;    // Change sets since its base.
  bool dropped = false;
  std::vector<Target> targets;
  std::vector<Link> recent;  // Its last 20 versions, oldest first.
};

struct TableFilter {
  std::string search;   // Any part of the name, in any case.
  bool behind = false;  // Just those that some target lacks.
};

struct TablePage : Page<TableView> {
  int64_t total = 0;  // That match.
};

struct ChainView {
  using Link = service::Link;

  TableView table;
  std::vector<Link> links;  // Oldest first.
  bool has_earlier = false;
};

/// Takes a target's table to a version. One that is not the latest pins it there.
struct RestoreOrder {
  std::string store;
  std::string table;
  std::string target;
  int64_t version = 0;
};

/// A [[replicate]], [[archive]], [[guard]] or [[doctor]] entry.
struct WorkerView {
  std::string kind;
  std::string name;
  std::string state;  // "running", "waiting" (for its next turn) or "restarting".
  std::string source;
  std::string store;  // Or archive.
  std::vector<TargetView> targets;
  Time since;  // In that state.
  int64_t restarts = 0;
  int64_t rows = 0;  // Since the service started.
  std::optional<double> lag_seconds;
  std::optional<int64_t> lag_messages;
  std::optional<int64_t> retained_wal_bytes;
  std::string error;  // That ended its last run.
  std::optional<Time> retry_at;
};

/// From the latest run of a [[doctor]] entry.
struct FindingView {
  std::string place;
  std::string check;
  std::string object;
  std::string severity;  // "info", "warning" or "critical".
  std::string evidence;
  std::string fix;
  Time since;  // It has been found by every run from then on.
};

struct GuardActionView {
  Time time;
  std::string place;
  std::string rule;
  std::string action;
  bool applied = false;  // Otherwise it was only reported.
  int64_t pid = 0;
  std::string role;
  std::string reason;
};

struct Metric {
  struct Sample {
    std::vector<std::pair<std::string, std::string>> labels;
    double value = 0;
  };

  std::string name;  // `caravan_target_lag_seconds`
  std::string help;
  bool is_counter = false;  // Otherwise a gauge.
  std::vector<Sample> samples;
};

}  // namespace caravan::service
