#include "changes/folded_source.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>

#include "changes/fold.h"
#include "pg/array_maker.h"
#include "pg/render.h"

namespace caravan::changes {
namespace {

/// Gathers records into batches of text.
class BatchMaker {
 public:
  BatchMaker(const Table& rows, const ChangeSet& set, size_t width)
      : set_(set),
        width_(width),
        label_(rows.name.label()),
        in_key_(width),
        columns_(rows.columns.size()) {
    for (const std::string& name : set.key) in_key_[key_.emplace_back(rows.Require(name))] = true;
  }

  void Add(const Record& record) {
    Unpack(record.row, cells_);
    const bool just_key =
        set_.mode == ChangeSet::Mode::kUniqueKey && Removes(static_cast<Action>(record.change));
    for (size_t i = 0; i < width_; ++i) {
      Add(i, IsAbsent(cells_[i]) || (just_key && !in_key_[i]) ? pg::kNull : cells_[i]);
    }
    changes_.push_back(record.change);
    if (set_.has_absent) AddAbsence(record);
    bytes_ += record.row.size() + sizeof(pg::Cell) * width_ / 2;
  }

  [[nodiscard]] bool empty() const { return changes_.empty(); }
  [[nodiscard]] bool full() const { return bytes_ >= kBatchBytes; }

  Batch Cut() {
    Batch batch{.rows = std::ssize(changes_), .origin = {label_}};
    pg::ArrayMaker changes(arrow::int64(), changes_.size());
    std::ranges::copy(changes_, changes.AddBuffer<int64_t>(changes_.size()));
    for (size_t i = 0; i < columns_.size(); ++i) {
      batch.columns.push_back(i == width_ ? changes.Finish() : pg::TextArray(columns_[i].span()));
      columns_[i].Clear();
    }
    changes_.clear();
    bytes_ = 0;
    return batch;
  }

 private:
  void Add(size_t column, pg::Cell cell) {
    pg::IsNull(cell) ? columns_[column].Add(cell) : columns_[column].AddCopy(cell);
  }

  void AddAbsence(const Record& record) {
    std::string marks;
    for (size_t i = 0; record.has_absent && i < width_; ++i)
      marks += IsAbsent(cells_[i]) ? '1' : '0';
    Add(width_ + 1, record.has_absent ? pg::Cell(marks) : pg::kNull);
    if (!set_.has_moves) return;
    std::vector<pg::Cell> donor;
    Unpack(record.donor, donor);
    for (size_t i = 0; i < key_.size(); ++i) {
      const pg::Cell cell = donor.empty() ? cells_[key_[i]] : donor[i];
      Add(width_ + 2 + i, record.has_absent ? cell : pg::kNull);
    }
  }

  const ChangeSet& set_;
  size_t width_;
  std::string label_;
  std::vector<size_t> key_;
  std::vector<bool> in_key_;
  std::vector<pg::Cells> columns_;
  std::vector<int64_t> changes_;
  std::vector<pg::Cell> cells_;
  size_t bytes_ = 0;
};

class FoldedSource final : public Source {
 public:
  FoldedSource(std::shared_ptr<const SpillingNet> net, const Table& table, const ChangeSet& set)
      : net_(std::move(net)), set_(set), width_(table.columns.size()), rows_(set.RowsFor(table)) {
    rows_.weight = net_->bytes();
  }

  [[nodiscard]] const Table& table() const override { return rows_; }
  [[nodiscard]] std::string label() const override { return rows_.name.label(); }
  [[nodiscard]] int64_t weight() const override { return rows_.weight; }

  std::optional<Slice> NextSlice() override {
    if (std::exchange(taken_, true)) return std::nullopt;
    return Slice{weight(), [this](const BatchHandler& handle) {
                   BatchMaker maker(rows_, set_, width_);
                   net_->ForEach([&](const Record& record) {
                     maker.Add(record);
                     if (maker.full()) handle(maker.Cut());
                   });
                   if (!maker.empty()) handle(maker.Cut());
                 }};
  }

 private:
  std::shared_ptr<const SpillingNet> net_;
  ChangeSet set_;
  size_t width_;
  Table rows_;
  bool taken_ = false;
};

}  // namespace

std::unique_ptr<Source> ReadFolded(std::shared_ptr<const SpillingNet> net, const Table& table,
                                   const ChangeSet& set) {
  return std::make_unique<FoldedSource>(std::move(net), table, set);
}

}  // namespace caravan::changes
