#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace caravan::rebalance {

/// Chance for a search, the same on every machine: the standard's distributions are not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  /// From 0 to `count` - 1.
  int Below(size_t count) { return static_cast<int>(((engine_() >> 32) * count) >> 32); }
  /// From 0 to just under 1.
  double Share() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  template <typename List>
  auto Among(const List& list) {
    return list[Below(list.size())];
  }

 private:
  // Knuth's MMIX constants. Only the high bits are used.
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> engine_;
};

}  // namespace caravan::rebalance
