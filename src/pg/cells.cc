#include "pg/cells.h"

#include <arrow/memory_pool.h>

#include "core/error.h"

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
  // Unlike malloc, the pool reuses a huge block, which saves a page fault for each 4 KiB of it.
  uint8_t* block = nullptr;
  Check(arrow::default_memory_pool()->Allocate(static_cast<int64_t>(size), &block));
  blocks_.emplace_back(reinterpret_cast<char*>(block), Free{size});
  free_ = blocks_.back().get();
  limit_ = free_ + size;
}

void Cells::Free::operator()(char* block) const noexcept {
  arrow::default_memory_pool()->Free(reinterpret_cast<uint8_t*>(block), static_cast<int64_t>(size));
}

}  // namespace caravan::pg
