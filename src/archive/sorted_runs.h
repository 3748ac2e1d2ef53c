#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "archive/order.h"
#include "storage/posix.h"

namespace caravan::archive {

/// Sorts more rows than memory holds. Each run is sorted by itself and goes to a temporary file
/// in small blocks. The blocks' first keys then cut the whole into ranges of even size, however
/// skewed the keys are, and threads can take a range each. Safe from any thread.
class SortedRuns {
 public:
  /// No two rows have the same key. A run and a range hold about `run_bytes` of `total_bytes`.
  SortedRuns(const Order& order, std::shared_ptr<arrow::Schema> schema, int64_t run_bytes,
             int64_t total_bytes);

  void Add(arrow::RecordBatchVector run);

  /// In order. Call it once all runs are added.
  [[nodiscard]] std::vector<KeyRange> Ranges() const;
  [[nodiscard]] std::shared_ptr<arrow::RecordBatch> Read(const KeyRange& range) const;

 private:
  struct Block {
    std::string first_key;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  const Order& order_;
  std::shared_ptr<arrow::Schema> schema_;
  int64_t run_bytes_;
  int64_t block_bytes_;
  storage::Descriptor file_;
  std::shared_ptr<arrow::io::RandomAccessFile> reader_;
  std::mutex mutex_;
  int64_t written_ = 0;
  std::vector<std::vector<Block>> runs_;
};

}  // namespace caravan::archive
