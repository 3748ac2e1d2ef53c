#pragma once

// Ways to go through a Source's rows that need no Sink.

#include <functional>
#include <memory>
#include <vector>

#include "core/source.h"
#include "pg/cells.h"

namespace caravan::changes {

/// On this thread, in order.
void ReadAll(Source& source, const BatchHandler& handle);
/// On all the job's threads.
void ReadSideBySide(Source& source, Job& job, const BatchHandler& handle);

/// The rows of `source`, each batch turned by `map` into one of `table`.
std::unique_ptr<Source> MapBatches(std::unique_ptr<Source> source, Table table,
                                   std::function<Batch(const Batch&)> map);

/// Some columns of a batch as text, row by row. The cells last as long as both it and the batch.
class TextRows {
 public:
  TextRows(const Batch& batch, const std::vector<size_t>& columns);
  /// All of them.
  explicit TextRows(const Batch& batch);

  /// Valid until the next call.
  std::span<pg::Cell> operator[](int64_t row);

 private:
  std::vector<pg::Cells> columns_;
  std::vector<pg::Cell> row_;
};

/// 0, 1, 2, …
std::vector<size_t> FirstPlaces(size_t count);

}  // namespace caravan::changes
