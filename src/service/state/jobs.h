#pragma once

// The life of a job. Those with the same kind, place, table and errand are *alike*: they run one at
// a time and in order, a new one merges into one that waits, and takes over from one that failed.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "service/state/state_file.h"

namespace caravan::service {

enum class Errand : std::uint8_t {
  kUsual,
  kSweep,    // Queues a backup for each table of the mirror in its detail.
  kCheck,    // Queues a restore for each table that a target no longer has as it should.
  kFinish,   // Makes a target's views and foreign keys.
  kVersion,  // Takes a table to the version in its detail.
  kResume,
};
inline constexpr std::array<std::string_view, 6> kErrandNames = {"",       "sweep",   "check",
                                                                 "finish", "version", "resume"};
inline std::string_view NameOf(Errand errand) {
  return kErrandNames.at(static_cast<size_t>(errand));
}

template <typename Enum, size_t kCount>
Enum Named(const std::array<std::string_view, kCount>& names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

/// The least that a backup must do, whatever its events say.
enum class Need : std::uint8_t { kNothing, kReadAll, kNewChain };

/// In one queue, lower ranks go first.
enum class Rank : std::uint8_t { kAwaited, kBackground, kLast };

struct Order {
  JobKind kind = JobKind::kBackup;
  std::string place;
  std::string store;
  int64_t table = 0;
  Errand errand = Errand::kUsual;
  std::string detail;
  std::string cause;  // As in JobView.
  std::string asked;
  Need need = Need::kNothing;
  std::optional<int64_t> weight;  // Roughly its bytes, if it may share a run.
  std::optional<Time> since;      // When the oldest change that it carries was made.
  int64_t events = 0;
};

/// Returns the job that will do it.
int64_t Enqueue(const Books& books, const Order& order);

/// Call it when a job has changed its state: brings its events and its table's lag up to date, and
/// lets a job that waits take over if this one has given up.
void Propagate(const Books& books, int64_t job);

/// These throw a Refusal unless the job is in a state for it. CancelJob() returns false, and does
/// nothing, for one that is running.
void RetryJob(const Books& books, int64_t job);
bool CancelJob(const Books& books, int64_t job);

/// Ends a job for a place or table that is no longer mirrored. No event waits for it any more.
void AbandonJob(const Books& books, int64_t job);

/// At the start: what was running goes back to its queue.
void RequeueRunning(const Books& books);

/// Adds to the current minute.
void AddThroughput(const Books& books, const Throughput& more);

}  // namespace caravan::service
