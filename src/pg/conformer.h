#pragma once

#include <cstdint>
#include <vector>

#include "core/batch.h"
#include "core/job.h"
#include "core/table.h"
#include "pg/cells.h"
#include "pg/type.h"

namespace caravan::pg {

/// Brings batches to the types of some columns, exactly or not at all. One for each thread.
class Conformer {
 public:
  enum class Goal : std::uint8_t {
    /// For a typed file: each array gets its column's `arrow_type`. A misfit is a bad row, and the
    /// message names the --cast that keeps it.
    kArrowType,
    /// For a table or a text file: each array gets the Arrow form of its column's `base_type`,
    /// or is text where it has misfits.
    kBaseType,
  };

  /// `columns` has an entry for each array of the batches; one without a `base_type` is left
  /// alone. `hint` goes with each bad row.
  Conformer(std::vector<Column> columns, Goal goal, Job& job, std::string hint = {});

  /// Arrays that are right already are not copied. A row with a value that does not fit, or a NULL
  /// in a NOT NULL column, goes to Job::Reject() and is left out.
  Batch Conform(const Batch& batch);

  /// Hands a row of `batch` to Job::Reject(), saying where it came from.
  void Reject(const Batch& batch, int64_t row, BadRow bad);

  [[nodiscard]] int64_t rejected() const { return rejected_; }

 private:
  Parsed Convert(const std::shared_ptr<arrow::Array>& array, size_t column);

  std::vector<Column> columns_;
  std::vector<Type> types_;
  Goal goal_;
  Job& job_;
  std::string hint_;
  Cells text_;
  int64_t rejected_ = 0;
};

}  // namespace caravan::pg
