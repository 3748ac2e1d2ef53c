#pragma once

// Taking jobs out of their queues, and recording what came of them.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "follow/target.h"
#include "service/state/jobs.h"
#include "store/state.h"

namespace caravan::service {

/// Past so many waiting events, their table is read whole.
inline constexpr int64_t kMostEventsReplayed = 1000;

/// A job that is running.
struct Claim {
  int64_t id = 0;
  JobKind kind = JobKind::kBackup;
  std::string place;
  std::string store;
  int64_t table_id = 0;
  TableName table;
  Errand errand = Errand::kUsual;
  std::string detail;
  Rank rank = Rank::kAwaited;
  Need need = Need::kNothing;
  int64_t failures = 0;
  std::vector<Event> events;  // Of a backup.
  bool is_missing = false;    // The target has never had the table.
};

/// Room for one more run.
struct Opening {
  std::string queue;
  JobKind kind = JobKind::kBackup;
  int free = 1;                  // With this one. Small jobs are shared out among so many runs.
  bool is_idle = false;          // The place has no other run of that kind.
  std::set<std::string> barred;  // Stores.
};

/// The jobs for one run, which are of one store; none if none is due.
std::vector<Claim> ClaimJobs(const Books& books, const Opening& opening);

/// Whether a job of that kind could start at the place, but for its limits.
bool IsAnyDue(const Books& books, const std::string& place, JobKind kind);

struct Result {
  enum class Verdict : std::uint8_t {
    kDone,
    kPutBack,  // It was not its fault, and it may start again at once.
    kParked,   // It waits for something, and looks again now and then.
    kRetry,    // After a back-off, unless that was its last attempt.
    kFailed,
    kCancelled,
  };

  Verdict verdict = Verdict::kDone;
  std::string error;
  std::string hint;
  std::string outcome;
  int64_t version = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
  bool goes_alone = false;  // From now on.

  std::optional<store::Head> head;  // That it made or read.
  std::vector<Link> links;          // That it made.
  std::optional<int64_t> weight;    // Of the table at the source.
  std::optional<follow::Standing> standing;
  bool is_damaged = false;     // The chain of `head`.
  bool has_links = false;      // To other tables.
  bool is_unfinished = false;  // Its policies, foreign keys or views could not be made.
};

/// Returns the job's new state.
State Settle(const Books& books, const Claim& claim, Result result);

}  // namespace caravan::service
