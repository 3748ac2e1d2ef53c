#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace caravan::files {

inline constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

/// Numbers the distinct values of a column chunk. A `Key` has `==`, and a `hash()` whose high bits
/// are well mixed.
template <typename Key>
class Dictionary {
 public:
  /// The key's number. If it is new, what `keep(key)` returns is stored for it.
  template <typename Keep>
  uint32_t Number(const Key& key, const Keep& keep) {
    size_t slot = key.hash() >> shift_;
    for (; slots_[slot] != kFree; slot = (slot + 1) & (slots_.size() - 1)) {
      if (keys_[slots_[slot]] == key) [[likely]] {
        return slots_[slot];
      }
    }
    return Insert(slot, keep(key));
  }

  [[nodiscard]] const std::vector<Key>& keys() const { return keys_; }
  [[nodiscard]] size_t held() const {
    return keys_.capacity() * sizeof(Key) + slots_.size() * sizeof(uint32_t);
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;
  static constexpr size_t kFirstSlots = 256;
  /// A collision is a mispredicted branch, which costs more than the look-up.
  static constexpr size_t kSlotsPerKey = 8;

  [[gnu::noinline]] uint32_t Insert(size_t slot, const Key& key) {
    const auto number = static_cast<uint32_t>(keys_.size());
    slots_[slot] = number;
    keys_.push_back(key);
    if (keys_.size() * kSlotsPerKey > slots_.size()) Grow();
    return number;
  }

  void Grow() {
    slots_.assign(2 * slots_.size(), kFree);
    --shift_;
    for (uint32_t number = 0; number < keys_.size(); ++number) {
      size_t slot = keys_[number].hash() >> shift_;
      while (slots_[slot] != kFree) slot = (slot + 1) & (slots_.size() - 1);
      slots_[slot] = number;
    }
  }

  std::vector<Key> keys_;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(kFirstSlots, kFree);
  size_t shift_ = 64 - std::countr_zero(kFirstSlots);
};

}  // namespace caravan::files
