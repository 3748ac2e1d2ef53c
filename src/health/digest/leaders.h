#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "health/digest/digest.h"

namespace caravan::health::digest {

/// The heaviest of any number of things, in fixed memory: Space-Saving, a batch at a time.
///
/// When it is full, the lighter half is forgotten. A newcomer is then credited with the most that
/// it may have had, so that it gets a fair chance to stay. Whatever has over 2 / `capacity` of all
/// the weight is never lost.
template <typename Details>
class Leaders {
 public:
  struct Entry {
    uint64_t key = 0;
    Cost cost;          // Since it was last let in.
    double credit = 0;  // The most weight that it can have had before.
    Details details;
  };

  explicit Leaders(size_t capacity) : capacity_(capacity) { entries_.reserve(capacity); }

  /// The entry for `key`, which lasts until the next call. `describe` gives a new one its details.
  template <typename Describe>
  Entry& Admit(uint64_t key, Describe describe) {
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
    if (entries_.size() == capacity_) ForgetHalf();
    return entries_.emplace(key, Entry{key, {}, forgotten_, describe()}).first->second;
  }

  Entry* Find(uint64_t key) {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] bool has_forgotten() const { return forgotten_ > 0; }

  /// The heaviest first.
  [[nodiscard]] std::vector<const Entry*> Ranked() const {
    std::vector<const Entry*> ranked;
    ranked.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) ranked.push_back(&entry);
    std::ranges::sort(ranked, std::greater(), [](const Entry* entry) {
      return std::pair(entry->cost.weight(), entry->key);
    });
    return ranked;
  }

 private:
  static double Claim(const Entry& entry) { return entry.credit + entry.cost.weight(); }

  void ForgetHalf() {
    std::vector<std::pair<double, uint64_t>> claims;
    claims.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) claims.emplace_back(Claim(entry), key);
    const auto middle = claims.begin() + std::ssize(claims) / 2;
    std::ranges::nth_element(claims, middle);
    forgotten_ = middle->first;
    for (auto claim = claims.begin(); claim != middle; ++claim) entries_.erase(claim->second);
  }

  size_t capacity_;
  double forgotten_ = 0;
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace caravan::health::digest
