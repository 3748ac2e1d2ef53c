#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace caravan {

/// A batch's size in bytes, roughly: small enough to stay in the processor's cache.
inline constexpr int64_t kBatchBytes = 512 << 10;

/// Where a batch's rows came from, for messages about them.
struct Origin {
  std::string place;             // A file or a table.
  std::string_view unit;         // "line", "row", or empty where rows have no number.
  int64_t first = 1;             // The number of the first row, when the others follow it;
  std::vector<int64_t> numbers;  // otherwise each row's own.

  [[nodiscard]] int64_t Number(int64_t row) const {
    return numbers.empty() ? first + row : numbers[row];
  }
};

/// Some rows of a Table, with an array for each of its columns, in order.
///
/// An array has its column's `arrow_type`, or else is utf8 and holds the values as PostgreSQL
/// would spell them. That is how a numeric NaN or a CSV cell travels: the receiver parses it, or
/// passes it on as it is. See pg::Conformer.
struct Batch {
  int64_t rows = 0;
  std::vector<std::shared_ptr<arrow::Array>> columns;
  Origin origin;
  /// In place of `columns`, if the Sink TakesRaw(): the rows of a binary COPY, as they came.
  std::string_view raw;

  /// The size of the values.
  [[nodiscard]] int64_t bytes() const;
  /// The rows with these indices, in that order.
  [[nodiscard]] Batch Take(const std::vector<int64_t>& indices) const;
};

}  // namespace caravan
