#include "pg/cells.h"

namespace caravan::pg {

void Cells::Clear() {
  cells_.clear();
  if (blocks_.empty()) return;
  // The last block is the largest, so a reused Cells soon stops allocating.
  blocks_.erase(blocks_.begin(), blocks_.end() - 1);
  free_ = blocks_.back().get();
  constexpr ptrdiff_t kLargestKept = 4 << 20;
  if (limit_ - free_ > kLargestKept) *this = Cells();
}

void Cells::Grow(size_t most) {
  const size_t last = blocks_.empty() ? 0 : limit_ - blocks_.back().get();
  const size_t size = std::max(most + 1, std::clamp<size_t>(2 * last, 1 << 10, 1 << 20));
  blocks_.push_back(std::make_unique_for_overwrite<char[]>(size));
  free_ = blocks_.back().get();
  limit_ = free_ + size;
}

}  // namespace caravan::pg
