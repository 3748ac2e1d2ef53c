#pragma once

// Bounds are kept for integers, dates, timestamps and short strings. Readers disagree about those
// of other types, and a wrong bound loses rows where a missing one only costs time.

#include <arrow/type_fwd.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace parquet {
class RowGroupMetaData;
}

namespace caravan::delta {

/// As text, in ISO 8601 for times. Those are widened to whole milliseconds.
struct Bounds {
  std::string min;
  std::string max;
};

/// Those of one column of a row group of flat columns.
std::optional<Bounds> BoundsOf(const parquet::RowGroupMetaData& group, int column,
                               const arrow::DataType& type);

/// The bounds in Add::stats, by column.
std::map<std::string, Bounds> DecodeBounds(const std::string& stats);

/// Makes Add::stats from the row groups of a file whose writer's own statistics are exact.
class Statistics {
 public:
  /// Covers these places among the file's `fields`.
  Statistics(const arrow::FieldVector& fields, const std::vector<int>& places);

  void Add(const parquet::RowGroupMetaData& group);
  [[nodiscard]] std::string Encode() const;

  using Value = std::variant<int64_t, std::string>;
  using Span = std::pair<Value, Value>;

 private:
  struct Column {
    std::shared_ptr<arrow::Field> field;
    int place = 0;
    std::optional<int64_t> nulls = 0;
    std::optional<Span> span;
    bool is_bounded = true;
  };

  std::vector<Column> columns_;
  int64_t rows_ = 0;
};

}  // namespace caravan::delta
