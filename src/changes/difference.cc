#include "changes/difference.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "changes/packing.h"
#include "changes/passes.h"
#include "pg/render.h"

namespace caravan::changes {
namespace {

constexpr double kLargestShare = 0.2;

/// Each value goes into the hash of its row so far. Equal rows may differ in it, if one has a value
/// as text; that costs only time.
void AddToHashes(const arrow::Array& array, std::vector<uint64_t>& hashes) {
  const arrow::DataType& type = *array.type();
  const bool has_nulls = array.null_count() > 0;
  const auto add = [&](auto value_of) {
    for (int64_t row = 0; row < array.length(); ++row) {
      const bool is_null = has_nulls && array.IsNull(row);
      hashes[row] =
          HashOf(is_null ? "" : value_of(row), hashes[row] + (is_null ? 0 : 1 + type.id()));
    }
  };
  if (arrow::is_fixed_width(type.id()) && type.id() != arrow::Type::BOOL) {
    const auto width = static_cast<size_t>(type.byte_width());
    const char* const values = array.data()->GetValues<char>(1, array.offset() * type.byte_width());
    return add([&](int64_t row) { return std::string_view(values + row * width, width); });
  }
  pg::Cells cells;
  pg::ToText(array, cells);
  add([&](int64_t row) { return cells[row]; });
}

/// Rows are summed into cells by their keys: one side's are added, the other's taken away. A cell
/// that is left at zero holds the same rows on both sides.
class Tallies {
 public:
  Tallies(KeyMaker keys, size_t cells) : keys_(std::move(keys)), sums_(cells) {}

  void Add(const Batch& batch, bool negated) {
    std::vector<uint64_t> hashes(batch.rows);
    for (const auto& array : batch.columns) AddToHashes(*array, hashes);
    const std::vector<size_t> cells = CellsOf(batch);
    for (size_t row = 0; row < cells.size(); ++row) {
      sums_[cells[row]].fetch_add(negated ? -hashes[row] : hashes[row], std::memory_order_relaxed);
    }
  }

  /// Roughly; infinite if there are too many to tell.
  [[nodiscard]] double CountChangedKeys() const {
    const auto cells = static_cast<double>(sums_.size());
    const auto equal = std::ranges::count_if(sums_, [](const auto& sum) { return sum == 0; });
    return -cells * std::log(static_cast<double>(equal) / cells);
  }

  /// The rows that may have changed.
  [[nodiscard]] Batch Suspects(const Batch& batch) const {
    const std::vector<size_t> cells = CellsOf(batch);
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < batch.rows; ++row) {
      if (sums_[cells[row]].load(std::memory_order_relaxed) != 0) rows.push_back(row);
    }
    return batch.Take(rows);
  }

 private:
  [[nodiscard]] std::vector<size_t> CellsOf(const Batch& batch) const {
    TextRows rows(batch, keys_.places());
    std::vector<size_t> cells(batch.rows);
    std::string key;
    for (int64_t row = 0; row < batch.rows; ++row) {
      keys_.Make(rows[row], key);
      cells[row] = HashOf(key) % sums_.size();
      __builtin_prefetch(&sums_[cells[row]]);
    }
    return cells;
  }

  KeyMaker keys_;
  std::vector<std::atomic<uint64_t>> sums_;
};

}  // namespace

std::optional<Step> Difference(const Reopen& before, const Reopen& after, int64_t rows,
                               const std::vector<std::string>& key, Job& job) {
  const Table table = after()->table();
  const ChangeSet kind{.key = key};
  const int64_t share = job.limits().worker_bytes() * job.limits().jobs / 4;
  Tallies tallies({table, kind}, std::min<size_t>(rows + 1024, share / sizeof(uint64_t)));
  ReadSideBySide(*before(), job, [&](const Batch& batch) { tallies.Add(batch, true); });
  ReadSideBySide(*after(), job, [&](const Batch& batch) { tallies.Add(batch, false); });
  const double changed = tallies.CountChangedKeys();
  if (changed > kLargestShare * static_cast<double>(rows)) return std::nullopt;

  Fold fold(table, kind, share / 2, job);
  fold.DropUnchanged();
  if (changed > 0) {
    ReadSideBySide(*before(), job,
                   [&](const Batch& batch) { fold.Add(Action::kDelete, tallies.Suspects(batch)); });
    ReadSideBySide(*after(), job,
                   [&](const Batch& batch) { fold.Add(Action::kInsert, tallies.Suspects(batch)); });
  }
  return fold.Finish();
}

}  // namespace caravan::changes
