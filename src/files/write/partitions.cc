#include "files/write/partitions.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "core/error.h"

namespace caravan::files {
namespace {

/// A row's partition and its place in the sorted order.
constexpr int64_t kBookkeepingBytes = 16;
/// The offsets of a joined array have 32 bits.
constexpr int64_t kLargestLot = int64_t{512} << 20;

}  // namespace

class Partitions::Reader final : public Source {
 public:
  Reader(const Spill& spill, std::vector<Fragment> fragments, const Table& table,
         int64_t slice_bytes)
      : spill_(spill), fragments_(std::move(fragments)), table_(table), slice_bytes_(slice_bytes) {
    std::ranges::stable_sort(fragments_, {}, &Fragment::slice);
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return "a partition"; }
  [[nodiscard]] int64_t weight() const override { return 0; }

  std::optional<Slice> NextSlice() override {
    const size_t first = next_;
    for (int64_t bytes = 0; next_ < fragments_.size() && bytes < slice_bytes_; ++next_) {
      bytes += fragments_[next_].ticket.bytes;
    }
    if (next_ == first) return std::nullopt;
    const auto part = std::span(fragments_).subspan(first, next_ - first);
    return Slice{.read = [this, part](const BatchHandler& handle) {
      for (const Fragment& fragment : part) handle(spill_.Get(fragment.ticket));
    }};
  }

 private:
  const Spill& spill_;
  std::vector<Fragment> fragments_;
  const Table& table_;
  int64_t slice_bytes_;
  size_t next_ = 0;
};

size_t Partitions::Number(const std::string& folder) {
  const std::scoped_lock lock(mutex_);
  const size_t number = numbers_.try_emplace(folder, numbers_.size()).first->second;
  if (number >= kMaxPartitions) {
    throw Error(fmt::format("--partition-by would make more than {} folders", kMaxPartitions),
                "partition by a column with fewer different values");
  }
  fragments_.resize(numbers_.size());
  return number;
}

void Partitions::Add(size_t partition, int64_t slice, const Batch& rows) {
  const Spill::Ticket ticket = spill_.Put(rows);
  const std::scoped_lock lock(mutex_);
  fragments_[partition].push_back({slice, ticket});
}

std::unique_ptr<Source> Partitions::Take(size_t partition, const Table& table,
                                         const Limits& limits) {
  return std::make_unique<Reader>(spill_, std::move(fragments_[partition]), table,
                                  limits.slice_bytes());
}

void Sorter::Add(int64_t slice, const Batch& batch, const std::vector<uint32_t>& numbers) {
  const auto joins = [](const arrow::ArrayVector& held, const auto& array) {
    return held.front()->type()->Equals(array->type());
  };
  if (slice != slice_ || !std::ranges::equal(columns_, batch.columns, joins)) Flush();
  slice_ = slice;
  columns_.resize(batch.columns.size());
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i].push_back(batch.columns[i]);
  numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
  bytes_ += batch.bytes() + batch.rows * kBookkeepingBytes;
  if (bytes_ >= std::min(memory_, kLargestLot)) Flush();
}

void Sorter::Flush() {
  if (numbers_.empty()) return;
  const int64_t rows = std::ssize(numbers_);
  std::vector<uint32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t row) { return numbers_[row]; });

  const arrow::UInt32Array indices(rows, arrow::Buffer::Wrap(order));
  arrow::ArrayVector sorted;
  for (arrow::ArrayVector& parts : columns_) {
    const auto joined = Unwrap(arrow::Concatenate(std::exchange(parts, {})));
    sorted.push_back(Unwrap(arrow::compute::Take(*joined, indices)));
  }

  const int64_t most_rows = std::max<int64_t>(1, kBatchBytes * rows / bytes_);
  for (int64_t start = 0, end = 0; start < rows; start = end) {
    const uint32_t partition = numbers_[order[start]];
    while (end < std::min(rows, start + most_rows) && numbers_[order[end]] == partition) ++end;
    Batch fragment{.rows = end - start};
    for (const auto& array : sorted) fragment.columns.push_back(array->Slice(start, end - start));
    partitions_.Add(partition, slice_, fragment);
  }
  columns_.clear();
  numbers_.clear();
  bytes_ = 0;
}

}  // namespace caravan::files
