#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "archive/facts.h"
#include "delta/state.h"

namespace caravan::archive {

/// To rewrite some fresh files of one day as one file, in `closed/` or again in `fresh/`. The log
/// holds it as a tag on each input, so no file is in two plans, and a plan ends with its inputs.
struct Plan {
  std::string output;
  std::vector<delta::Add> inputs;
  Facts whole;  // The day, tally and times of the inputs together.
  int64_t bytes = 0;

  void Add(const delta::Add& input, const Facts& facts);
  /// The same output, from just the other inputs.
  [[nodiscard]] Plan Without(const std::set<std::string>& paths) const;
  /// As Facts::PaddedBytes().
  [[nodiscard]] int64_t PaddedBytes(int width) const;
  /// Whether the log still has it.
  [[nodiscard]] bool IsPending(const delta::State& state) const;
};

std::vector<Plan> PendingPlans(const delta::State& state);

/// New plans for the files that are due, which are those of a day that has enough of them, or one
/// that has waited since `deadline`. Outputs in `closed/` get so many `columns`.
std::vector<Plan> DuePlans(const delta::State& state, int64_t seal_bytes, Time deadline,
                           int columns);

/// The commit that makes them pending.
delta::Commit Announce(const std::vector<Plan>& plans);

/// Calls `visit` for each of Caravan's files in `fresh/`.
void ForEachFresh(const delta::State& state,
                  const std::function<void(const delta::Add&, const Facts&)>& visit);

}  // namespace caravan::archive
