#pragma once

// What an archive keeps in Delta's `txn` actions, which every checkpoint carries on.

#include <string>

#include "archive/facts.h"
#include "archive/offsets.h"
#include "delta/state.h"

namespace caravan::archive {

Positions ReadPositions(const delta::State& state);

/// Adds the step to the commit. False, adding nothing, unless it starts where the partition is.
bool Record(const Advance& advance, const delta::State& state, delta::Commit& commit);

/// The `from` and `to` of each partition that the commit moved.
std::map<int, Gap> ReadSteps(const delta::Commit& commit);

/// All the rows that were ever archived are those in the files, and those that have expired.
enum class Account : std::uint8_t { kArchived, kExpired };

Tally ReadAccount(Account account, const delta::State& state);
void Credit(Account account, Tally tally, const delta::State& state, delta::Commit& commit);

/// No fresh file that was named before this is ever delivered. In milliseconds.
inline constexpr const char* kSweptBefore = "caravan.swept_before";
/// Days before this one have been expired, though late rows may have come since.
inline constexpr const char* kExpiredBefore = "caravan.expired_before";

inline bool HasExpired(Day day, const delta::State& state) {
  return day.time_since_epoch().count() < state.txn(kExpiredBefore, INT64_MIN);
}

}  // namespace caravan::archive
