#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "follow/target.h"
#include "warehouse/warehouse.h"

namespace caravan::follow {

/// The age of the oldest change that is not applied; 0 if there is none.
using Lag = std::chrono::microseconds;

struct TableStatus {
  Standing standing;  // `applied` is 0 if the target does not have it yet.
  store::Version latest = 0;
  Lag lag{};
};

struct TargetStatus {
  std::string target;
  std::vector<TableStatus> tables;
  Lag lag{};
  std::string paused;  // Why, if it is.
  bool promoted = false;
  std::string error;         // That keeps the whole target from going on.
  std::optional<Time> seen;  // When its follower gave this account, if it is not the target's own.

  [[nodiscard]] bool has_problems() const;
};

/// A database is asked itself, and any other target must be registered. No `targets` means all that
/// are registered, as their followers last reported them.
std::vector<TargetStatus> FindStatus(const store::Store& store,
                                     const std::vector<std::string>& targets,
                                     const warehouse::TableChoice& choice, Job& job);

}  // namespace caravan::follow
