#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace caravan::archive {

/// The keys from `from` up to, but without, `to`. By default, all.
struct KeyRange {
  std::string from;
  std::optional<std::string> to;
};

/// Ascending by some flat columns, with NULLs last.
class Order {
 public:
  explicit Order(std::vector<int> columns) : columns_(std::move(columns)) {}

  /// Bytes that compare as the rows do.
  [[nodiscard]] std::string KeyOf(const arrow::RecordBatch& batch, int64_t row) const;

  /// The rows in `range`, in order, as one batch. There is at least one batch to start with.
  /// It lets go of them column by column, so the rows are not in memory twice.
  [[nodiscard]] std::shared_ptr<arrow::RecordBatch> Sort(arrow::RecordBatchVector batches,
                                                         const KeyRange& range = {}) const;

 private:
  void AppendKey(const arrow::ArrayDataVector& columns, int64_t row, std::string& key) const;

  std::vector<int> columns_;
};

}  // namespace caravan::archive
