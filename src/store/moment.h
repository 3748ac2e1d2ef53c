#pragma once

#include <cstdint>
#include <optional>

#include "core/clock.h"

namespace caravan::store {

class Store;
struct State;

/// Which version of a store the user means; by default the latest.
struct Moment {
  std::optional<int64_t> version;
  std::optional<Time> time;

  explicit operator bool() const { return version || time; }
  /// With each stream as it was last whole.
  [[nodiscard]] State In(const Store& store) const;
};

}  // namespace caravan::store
