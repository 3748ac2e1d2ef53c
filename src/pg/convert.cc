#include "pg/convert.h"

#include <arrow/array/array_base.h>
#include <arrow/compute/cast.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/utf8.h>

#include "pg/array_maker.h"
#include "pg/render.h"

namespace caravan::pg {
namespace {

/// Whether Arrow's checked cast gives the same as going through text, only faster; or, for a
/// float made wider, the exact value where text would give a neighbour.
bool CastIsExact(const arrow::DataType& from, const arrow::DataType& to) {
  if (arrow::is_integer(from.id())) return arrow::is_integer(to.id());
  if (arrow::is_floating(from.id())) {
    return arrow::is_floating(to.id()) && from.byte_width() < to.byte_width();
  }
  if (arrow::is_decimal(from.id())) return arrow::is_decimal(to.id());
  if (from.id() == arrow::Type::LIST && to.id() == arrow::Type::LIST) {
    return CastIsExact(*from.field(0)->type(), *to.field(0)->type());
  }
  return from.id() == arrow::Type::TIMESTAMP && to.id() == arrow::Type::TIMESTAMP;
}

/// Older writers leave strings unmarked, so bytes that are wanted as text are taken as UTF-8.
Parsed ReadBytesAsText(const arrow::Array& array, const Type& type, Cells& text) {
  arrow::util::InitializeUTF8();
  AddViews(array, text);
  std::vector<Invalid> invalid;
  for (int64_t row = 0; row < array.length(); ++row) {
    if (arrow::util::ValidateUTF8(text[row])) continue;
    invalid.push_back({row, "is not UTF-8 text"});
    text.Set(row, kNull);
  }
  Parsed parsed = type.FromText(text.span());
  parsed.invalid.insert(parsed.invalid.end(), invalid.begin(), invalid.end());
  return parsed;
}

}  // namespace

Parsed Convert(const std::shared_ptr<arrow::Array>& array, const Type& type, Cells& text) {
  const arrow::DataType& given = *array->type();
  if (type.Holds(*array)) return {array};
  if (CastIsExact(given, *type.arrow_type())) {
    // If it fails, the way through text finds the row.
    const auto cast = arrow::compute::Cast(*array, type.arrow_type());
    if (cast.ok() && type.Holds(**cast)) return {*cast};
  }

  text.Clear();
  const bool scalar = !type.is_array();
  if (given.id() == arrow::Type::BINARY && scalar &&
      (type.family() == Family::kText || type.family() == Family::kJson)) {
    return ReadBytesAsText(*array, type, text);
  }
  if (given.id() != arrow::Type::STRING && scalar && type.family() == Family::kJson) {
    ToJson(*array, type, text);
  } else {
    ToText(*array, text);
  }
  return type.FromText(text.span());
}

}  // namespace caravan::pg
