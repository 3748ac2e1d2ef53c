#include <arrow/array/array_binary.h>
#include <arrow/array/array_decimal.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/type.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "core/error.h"
#include "pg/array_maker.h"
#include "pg/calendar.h"
#include "pg/digits.h"
#include "pg/hex.h"
#include "pg/render.h"
#include "pg/render_lists.h"

namespace caravan::pg {
namespace {

constexpr int64_t kNanosPerSecond = 1000000000;
constexpr size_t kLongestFixed = 64;

/// Calls `write(value, out)`, which returns its end, for each value of a fixed-width array.
template <typename T, typename Write>
void AddEach(const arrow::Array& array, Cells& cells, Write write, size_t most = kLongestFixed) {
  const auto* const values = array.data()->GetValues<uint8_t>(1, array.offset() * sizeof(T));
  const bool has_nulls = array.null_count() > 0;
  const int64_t rows = array.length();
  char* out = cells.Allocate(rows * most);
  Cell* const added = cells.Extend(rows).data();
  for (int64_t row = 0; row < rows; ++row) {
    if (has_nulls && array.IsNull(row)) continue;
    T value;
    std::memcpy(&value, values + row * sizeof(T), sizeof(T));
    char* const end = write(value, out);
    added[row] = Cell(out, end);
    out = end;
  }
}

template <typename T>
char* WriteNumber(T value, char* out) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return Append("NaN", out);
    if (std::isinf(value)) return Append(value > 0 ? "Infinity" : "-Infinity", out);
  }
  return std::to_chars(out, out + kLongestFixed, value).ptr;
}

template <typename T>
void AddNumbers(const arrow::Array& array, Cells& cells) {
  AddEach<T>(array, cells, [](T value, char* out) { return WriteNumber(value, out); });
}

template <typename T>
void AddDecimals(const arrow::Array& array, Cells& cells) {
  const int scale = static_cast<const arrow::DecimalType&>(*array.type()).scale();
  const auto write = [scale](T value, char* out) { return WriteDecimal(value, scale, out); };
  AddEach<T>(array, cells, write, kLongestFixed + std::abs(scale));
}

void AddWideDecimals(const arrow::Array& array, Cells& cells) {
  const auto& decimals = static_cast<const arrow::Decimal256Array&>(array);
  for (int64_t row = 0; row < array.length(); ++row) {
    array.IsNull(row) ? cells.Add(kNull) : cells.AddCopy(decimals.FormatValue(row));
  }
}

/// Calls `write(seconds, nanos, out)` for each value, with the seconds rounded down.
template <typename ArrowType, typename Write>
void AddTimes(const arrow::Array& array, Cells& cells, Write write) {
  const auto unit = static_cast<const ArrowType&>(*array.type()).unit();
  const auto per_second = static_cast<int64_t>(kPowersOfTen[size_t{3} * unit]);
  const int64_t nanos_each = kNanosPerSecond / per_second;
  AddEach<typename ArrowType::c_type>(array, cells, [&](int64_t value, char* out) {
    return write(FloorDivide(value, per_second), FloorRemainder(value, per_second) * nanos_each,
                 out);
  });
}

/// DuckDB writes an infinite date or timestamp as the largest number, or its negative.
template <typename T>
void MarkInfinities(const arrow::Array& array, Cells& cells) {
  const size_t first = cells.size() - array.length();
  const T* const values = array.data()->GetValues<T>(1);
  for (int64_t row = 0; row < array.length(); ++row) {
    const bool extreme = values[row] == std::numeric_limits<T>::max() ||
                         values[row] == -std::numeric_limits<T>::max();
    if (extreme && array.IsValid(row)) {
      cells.Set(first + row, values[row] > 0 ? "infinity" : "-infinity");
    }
  }
}

/// The dates from 1970 to about 2050, which are most, are spelled just once.
void AddDates(const arrow::Array& array, Cells& cells) {
  constexpr uint32_t kDays = 80 * 365;
  constexpr size_t kLength = 10;
  static const auto* const kSpelled = [] {
    static std::array<char, kDays * kLength> text;
    for (uint32_t day = 0; day < kDays; ++day) WriteDate(day, &text[day * kLength]);
    return text.data();
  }();
  AddEach<int32_t>(array, cells, [spelled = kSpelled](int32_t day, char* out) {
    return static_cast<uint32_t>(day) < kDays ? Append({spelled + day * kLength, kLength}, out)
                                              : WriteDate(day, out);
  });
  MarkInfinities<int32_t>(array, cells);
}

char* WriteSignedClock(int64_t seconds, int64_t nanos, char* out) {
  if (seconds >= 0) return WriteClock(seconds, nanos, out);
  const int64_t borrowed = nanos > 0 ? 1 : 0;
  seconds = std::max(seconds + borrowed, -std::numeric_limits<int64_t>::max());
  return WriteClock(-seconds, borrowed * kNanosPerSecond - nanos, Append("-", out));
}

char* WriteInterval(int32_t months, int32_t days, int64_t nanos, char* out) {
  out = fmt::format_to(out, "{} mons {:+} days {}", months, days, nanos < 0 ? "" : "+");
  return WriteSignedClock(FloorDivide(nanos, kNanosPerSecond),
                          FloorRemainder(nanos, kNanosPerSecond), out);
}

void AddBools(const arrow::Array& array, Cells& cells) {
  for (const std::optional<bool> value : static_cast<const arrow::BooleanArray&>(array)) {
    const Cell word = value == true ? "true" : "false";
    cells.Add(value ? word : kNull);
  }
}

template <typename ArrayType>
void AddHex(const arrow::Array& array, Cells& cells) {
  for (const std::optional<std::string_view> bytes : static_cast<const ArrayType&>(array)) {
    !bytes ? cells.Add(kNull)
           : cells.Commit(WriteHex(*bytes, Append("\\x", cells.Reserve(2 + 2 * bytes->size()))));
  }
}

void AddArrayLiterals(const arrow::Array& array, Cells& cells) {
  AddLists(array, '{', '}', ToText, AppendArrayElement, cells);
}

}  // namespace

void ToText(const arrow::Array& array, Cells& cells) {
  using Id = arrow::Type;
  const arrow::DataType& type = *array.type();
  if (IsFlatList(type)) return AddArrayLiterals(array, cells);
  if (arrow::is_nested(type.id())) return ToJson(array, Type::For(type), cells);
  // clang-format off
  switch (type.id()) {
    case Id::NA: cells.Extend(array.length()); return;
    case Id::STRING: return AddViews(array, cells);
    case Id::BINARY: return AddHex<arrow::BinaryArray>(array, cells);
    case Id::FIXED_SIZE_BINARY: return AddHex<arrow::FixedSizeBinaryArray>(array, cells);
    case Id::BOOL: return AddBools(array, cells);
    case Id::INT8: return AddNumbers<int8_t>(array, cells);
    case Id::INT16: return AddNumbers<int16_t>(array, cells);
    case Id::INT32: return AddNumbers<int32_t>(array, cells);
    case Id::INT64: return AddNumbers<int64_t>(array, cells);
    case Id::UINT8: return AddNumbers<uint8_t>(array, cells);
    case Id::UINT16: return AddNumbers<uint16_t>(array, cells);
    case Id::UINT32: return AddNumbers<uint32_t>(array, cells);
    case Id::UINT64: return AddNumbers<uint64_t>(array, cells);
    case Id::FLOAT: return AddNumbers<float>(array, cells);
    case Id::DOUBLE: return AddNumbers<double>(array, cells);
    case Id::DECIMAL32: return AddDecimals<int32_t>(array, cells);
    case Id::DECIMAL64: return AddDecimals<int64_t>(array, cells);
    case Id::DECIMAL128: return AddDecimals<Int128>(array, cells);
    case Id::DECIMAL256: return AddWideDecimals(array, cells);
    case Id::TIME32: return AddTimes<arrow::Time32Type>(array, cells, WriteSignedClock);
    case Id::TIME64: return AddTimes<arrow::Time64Type>(array, cells, WriteSignedClock);
    case Id::DURATION: return AddTimes<arrow::DurationType>(array, cells, WriteSignedClock);
    // clang-format on
    case Id::HALF_FLOAT:
      return AddEach<uint16_t>(array, cells, [](uint16_t bits, char* out) {
        return WriteNumber(arrow::util::Float16::FromBits(bits).ToFloat(), out);
      });
    case Id::DATE32:
      return AddDates(array, cells);
    case Id::DATE64:
      return AddEach<int64_t>(array, cells, [](int64_t millis, char* out) {
        return WriteDate(FloorDivide(millis, kSecondsPerDay * 1000), out);
      });
    case Id::TIMESTAMP: {
      const bool utc = !static_cast<const arrow::TimestampType&>(type).timezone().empty();
      AddTimes<arrow::TimestampType>(array, cells, [utc](auto whole, auto nanos, char* out) {
        return WriteTimestamp(whole, nanos, utc, out);
      });
      return MarkInfinities<int64_t>(array, cells);
    }
    case Id::INTERVAL_MONTHS:
      return AddEach<int32_t>(
          array, cells, [](int32_t months, char* out) { return WriteInterval(months, 0, 0, out); });
    case Id::INTERVAL_MONTH_DAY_NANO:
      return AddEach<arrow::MonthDayNanoIntervalType::c_type>(array, cells, [](auto v, char* out) {
        return WriteInterval(v.months, v.days, v.nanoseconds, out);
      });
    default:
      throw Error(fmt::format("values of the Arrow type {} are not supported", type.ToString()));
  }
}

std::optional<std::string> TextOf(const arrow::Array& array, int64_t row) {
  const auto value = array.Slice(row, 1);
  Cells text;
  ToText(*value, text);
  return IsNull(text[0]) ? std::nullopt : std::optional<std::string>(text[0]);
}

bool IsFlatList(const arrow::DataType& type) {
  const bool list = type.id() == arrow::Type::LIST || type.id() == arrow::Type::FIXED_SIZE_LIST;
  return list && !arrow::is_nested(type.field(0)->type()->id());
}

void AppendArrayElement(Cell element, std::string& out) {
  if (IsNull(element)) {
    out += "NULL";
  } else if (!element.empty() && element.find_first_of("{},\"\\ \t\n\r\v\f") == Cell::npos &&
             (element.size() != 4 || ToLower(element) != "null")) {
    out += element;
  } else {
    out += '"';
    for (const char c : element) {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
    out += '"';
  }
}

std::shared_ptr<arrow::Array> TextArray(std::span<const Cell> cells) {
  return BytesArray(arrow::utf8(), cells);
}

}  // namespace caravan::pg
