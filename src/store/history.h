#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::store {

/// Which version of a store the user means; by default the latest.
struct Moment {
  std::optional<Version> version;
  std::optional<Time> time;

  explicit operator bool() const { return version || time; }
  /// With each stream as it was last whole.
  [[nodiscard]] State In(const Store& store) const;
};

/// The latest `most` commits that have not expired, oldest first. If `tables` are named, just those
/// that concern them, cut down to their entries.
std::vector<Commit> ListCommits(const Store& store, const std::vector<std::string>& tables,
                                const std::vector<std::string>& excluded, size_t most);

}  // namespace caravan::store
