#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/table.h"
#include "pg/cells.h"

namespace caravan::pg {

/// For an array type, that of its elements.
enum class Family : std::uint8_t {
  kBool,
  kInteger,
  kFloat,
  kNumeric,
  kDate,
  kTime,
  kTimestamp,  // With a zone or without.
  kText,
  kBytes,
  kJson,
  kOther,  // Travels as text, which only a server may judge.
};

/// A cell that is no value of the type, or would have to be rounded or cut to become one.
struct Invalid {
  int64_t row = 0;
  std::string reason;  // "is not an integer"
};

struct Parsed {
  /// In the type's Arrow form, or utf8 if there are misfits. Invalid cells are null.
  std::shared_ptr<arrow::Array> array;
  std::vector<Invalid> invalid;
  /// Rows that the PostgreSQL type holds and its Arrow form does not: NaN, infinity, a 2-D array.
  std::vector<int64_t> misfits;
};

class Codec;

/// A PostgreSQL type with its modifiers: its Arrow form, and its text and binary codecs.
/// Cheap to copy, and safe to share between threads.
class Type {
 public:
  /// Takes format_type()'s spelling and the usual aliases (`decimal(38,9)`, `int8`, `varchar[]`).
  /// Any other name is a type of Family::kOther.
  explicit Type(std::string_view name);

  /// The type that holds any Arrow type's values: numeric(20,0) for uint64, jsonb for a struct.
  static Type For(const arrow::DataType& type);

  /// As format_type() spells it.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// The same without modifiers: `numeric` for `numeric(15,2)`.
  [[nodiscard]] std::string bare_name() const;
  [[nodiscard]] Family family() const { return family_; }
  /// False for a name that only a server could judge.
  [[nodiscard]] bool is_known() const { return is_known_; }
  [[nodiscard]] bool is_array() const { return is_array_; }
  /// utf8 for the types that travel as text.
  [[nodiscard]] std::shared_ptr<arrow::DataType> arrow_type() const;
  /// A nullable column of this type.
  [[nodiscard]] Column MakeColumn(std::string column) const;

  /// Reads PostgreSQL's text form and ISO 8601, strictly: it never rounds, cuts or guesses.
  /// Spaces round anything but text are ignored. The cells must be valid UTF-8.
  [[nodiscard]] Parsed FromText(std::span<const Cell> cells) const;

  /// Whether `array` has this type's Arrow form, and every value is within its limits.
  [[nodiscard]] bool Holds(const arrow::Array& array) const;

  [[nodiscard]] bool has_binary() const;
  /// Reads what a server sent. The result is utf8 if any value is a misfit.
  [[nodiscard]] std::shared_ptr<arrow::Array> FromBinary(std::span<const Cell> cells) const;
  /// Adds to `cells`, which may point into `array`. It must come from FromText() or be held;
  /// only a number, date or timestamp may have misfits.
  void ToBinary(const arrow::Array& array, Cells& cells) const;

 private:
  std::string name_;
  Family family_ = Family::kOther;
  bool is_known_ = false;
  bool is_array_ = false;
  std::shared_ptr<const Codec> codec_;
};

}  // namespace caravan::pg
