#include "pg/type.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "pg/codec.h"
#include "pg/render.h"

namespace caravan::pg {
namespace {

struct Row {
  std::string_view name;     // `{}` stands where the modifiers go.
  std::string_view aliases;  // Each between bars.
  Family family;
  CodecPtr (*codec)(Modifiers);
  uint32_t oid = 0;  // Given where an array of the type is an Arrow list.
};

// clang-format off
constexpr auto kTypes = std::to_array<Row>({
    {"boolean",                       "|bool|",                  Family::kBool,      BoolCodec,        16},
    {"smallint",                      "|int2|int16|",            Family::kInteger,   SmallintCodec,    21},
    {"integer",                       "|int|int4|int32|",        Family::kInteger,   IntegerCodec,     23},
    {"bigint",                        "|int8|int64|",            Family::kInteger,   BigintCodec,      20},
    {"real",                          "|float4|float32|",        Family::kFloat,     RealCodec,        700},
    {"double precision",              "|float8|float64|double|float|", Family::kFloat, DoubleCodec,    701},
    {"numeric{}",                     "|decimal|",               Family::kNumeric,   NumericCodec,     1700},
    {"date",                          "",                        Family::kDate,      DateCodec,        1082},
    {"time{} without time zone",      "|time|",                  Family::kTime,      TimeCodec,        1083},
    {"timestamp{} without time zone", "|timestamp|",             Family::kTimestamp, TimestampCodec,   1114},
    {"timestamp{} with time zone",    "|timestamptz|",           Family::kTimestamp, TimestampTzCodec, 1184},
    {"text",                          "|string|",                Family::kText,      VarcharCodec,     25},
    {"character varying{}",           "|varchar|",               Family::kText,      VarcharCodec,     1043},
    {"character{}",                   "|char|",                  Family::kText,      CharCodec,        1042},
    {"bpchar",                        "",                        Family::kText,      CharCodec,        1042},
    {"name",                          "",                        Family::kText,      NameCodec,        19},
    {"bytea",                         "|binary|",                Family::kBytes,     ByteaCodec,       17},
    {"json",                          "",                        Family::kJson,      VarcharCodec},
    {"jsonb",                         "",                        Family::kJson,      JsonbCodec},
    {"uuid",                          "",                        Family::kOther,     UuidCodec},
    {"interval{}",                    "",                        Family::kOther,     IntervalCodec},
    {"time{} with time zone",         "|timetz|",                Family::kOther,     IntervalCodec},
    {"money",                         "",                        Family::kOther,     MoneyCodec},
    {"\"char\"",                      "",                        Family::kOther,     ByteCharCodec},
});
// clang-format on

/// `Timestamp(3) with time zone[]`, taken apart.
struct Spelling {
  std::string words;
  Modifiers modifiers;
  bool is_array = false;
};

std::optional<int> ParseInt(std::string_view text) {
  text = Trim(text);
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  constexpr int kLargest = 10485760;  // Of varchar, which has the largest.
  const bool valid =
      error == std::errc() && end == text.end() && number >= -kLargest && number <= kLargest;
  return valid ? std::optional(number) : std::nullopt;
}

std::optional<Spelling> ParseSpelling(std::string_view name) {
  Spelling spelling;
  for (; name.ends_with("[]"); name = Trim(name.substr(0, name.size() - 2))) {
    spelling.is_array = true;
  }
  const size_t open = name.find('(');
  spelling.words = ToLower(Trim(name.substr(0, open)));
  if (open == std::string_view::npos) return spelling;

  const size_t close = name.find(')', open);
  if (close == std::string_view::npos) return std::nullopt;
  spelling.words += ToLower(name.substr(close + 1));
  const std::string_view numbers = name.substr(open + 1, close - open - 1);
  const size_t comma = numbers.find(',');
  auto& [first, second] = spelling.modifiers;
  first = ParseInt(numbers.substr(0, comma));
  if (comma != std::string_view::npos) second = ParseInt(numbers.substr(comma + 1));
  if (!first || *first < 0 || (comma != std::string_view::npos && !second)) return std::nullopt;
  return spelling;
}

const Row* FindRow(const Spelling& spelling) {
  const std::string alias = fmt::format("|{}|", spelling.words);
  const auto* const row = std::ranges::find_if(kTypes, [&](const Row& each) {
    if (spelling.modifiers.first && each.name.find("{}") == std::string_view::npos) return false;
    if (spelling.modifiers.second && each.family != Family::kNumeric) return false;
    return each.aliases.find(alias) != std::string_view::npos ||
           fmt::format(fmt::runtime(each.name), "") == spelling.words;
  });
  return row == kTypes.end() ? nullptr : row;
}

std::string Spell(const Row& row, const Spelling& spelling) {
  const auto [first, second] = spelling.modifiers;
  std::string modifiers;
  if (first) {
    modifiers = row.family == Family::kNumeric ? fmt::format("({},{})", *first, second.value_or(0))
                                               : fmt::format("({})", *first);
  }
  return fmt::format(fmt::runtime(row.name), modifiers) + (spelling.is_array ? "[]" : "");
}

std::string NameFor(const arrow::DataType& type) {
  using Id = arrow::Type;
  if (arrow::is_decimal(type.id())) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    return fmt::format("numeric({},{})", decimal.precision(), decimal.scale());
  }
  if (IsFlatList(type)) return NameFor(*type.field(0)->type()) + "[]";
  if (arrow::is_nested(type.id())) return "jsonb";
  if (arrow::is_interval(type.id()) || type.id() == Id::DURATION) return "interval";
  // clang-format off
  switch (type.id()) {
    case Id::BOOL: return "boolean";
    case Id::INT8: case Id::UINT8: case Id::INT16: return "smallint";
    case Id::UINT16: case Id::INT32: return "integer";
    case Id::UINT32: case Id::INT64: return "bigint";
    case Id::UINT64: return "numeric(20,0)";
    case Id::HALF_FLOAT: case Id::FLOAT: return "real";
    case Id::DOUBLE: return "double precision";
    case Id::DATE32: case Id::DATE64: return "date";
    case Id::TIME32: case Id::TIME64: return "time";
    case Id::TIMESTAMP: return static_cast<const arrow::TimestampType&>(type).timezone().empty() ? "timestamp" : "timestamptz";
    case Id::BINARY: case Id::LARGE_BINARY: case Id::BINARY_VIEW: case Id::FIXED_SIZE_BINARY: return "bytea";
    case Id::DICTIONARY: return NameFor(*static_cast<const arrow::DictionaryType&>(type).value_type());
    default: return "text";
  }
  // clang-format on
}

std::string Reason(Verdict verdict, const std::string& type) {
  switch (verdict) {
    case Verdict::kOutOfRange:
      return "is out of range for " + type;
    case Verdict::kInexact:
      return "would have to be rounded to fit " + type;
    case Verdict::kTooLong:
      return "is too long for " + type;
    case Verdict::kZoned:
      return fmt::format("has a time zone, which {} cannot keep", type);
    case Verdict::kHasNul:
      return "has a NUL character, which PostgreSQL cannot store";
    default:
      return "is not a valid " + type;
  }
}

}  // namespace

Type::Type(std::string_view name) : name_(Trim(name)) {
  auto spelling = ParseSpelling(name_);
  const Row* const row = spelling ? FindRow(*spelling) : nullptr;
  is_array_ = name_.ends_with("[]");
  if (!spelling || row == nullptr) {
    codec_ = OpaqueCodec({});
    return;
  }
  if (row->name == "character{}" && !spelling->modifiers.first) spelling->modifiers.first = 1;
  name_ = Spell(*row, *spelling);
  family_ = row->family;
  is_known_ = true;
  codec_ = row->codec(spelling->modifiers);
  if (is_array_) {
    const bool exact = family_ == Family::kText || arrow_type()->id() != arrow::Type::STRING;
    const bool may_cut = spelling->modifiers.first || !codec_->has_binary();
    if (exact) {
      codec_ = ArrayCodec(codec_, row->oid);
    } else {
      codec_ = may_cut ? TextArrayCodec(codec_) : OpaqueCodec({});
    }
  }
}

Type Type::For(const arrow::DataType& type) { return Type(NameFor(type)); }

std::string Type::bare_name() const {
  const size_t open = name_.find('(');
  return open == std::string::npos
             ? name_
             : std::string(name_).erase(open, name_.find(')', open) + 1 - open);
}

std::shared_ptr<arrow::DataType> Type::arrow_type() const { return codec_->arrow_type(); }

Column Type::MakeColumn(std::string column) const {
  return {.name = std::move(column), .type = name_, .base_type = name_, .arrow_type = arrow_type()};
}

Parsed Type::FromText(std::span<const Cell> cells) const {
  const Decoded decoded = codec_->FromText(cells);
  Parsed parsed{decoded.array};
  for (const auto [row, verdict] : decoded.faults) {
    if (verdict == Verdict::kMisfit) {
      parsed.misfits.push_back(row);
    } else {
      parsed.invalid.push_back({row, Reason(verdict, name_)});
    }
  }
  if (!parsed.misfits.empty()) {
    Cells text;
    ToText(*decoded.array, text);
    for (const int64_t row : parsed.misfits) text.Set(row, Trim(cells[row]));
    parsed.array = TextArray(text.span());
  }
  return parsed;
}

bool Type::Holds(const arrow::Array& array) const {
  return array.type()->Equals(*arrow_type()) && codec_->Holds(array);
}

bool Type::has_binary() const { return codec_->has_binary(); }

std::shared_ptr<arrow::Array> Type::FromBinary(std::span<const Cell> cells) const {
  return codec_->FromBinaryOrAsText(cells);
}

void Type::ToBinary(const arrow::Array& array, Cells& cells) const {
  if (array.type_id() == arrow_type()->id()) return codec_->ToBinary(array, cells);
  Cells text;
  ToText(array, text);
  const Decoded decoded = codec_->FromText(text.span());
  const size_t first = cells.size();
  codec_->ToBinary(*decoded.array, cells);
  Cells misfits;
  for (const auto& fault : decoded.faults) {
    codec_->MisfitToBinary(text[fault.row], misfits);
    const Cell binary = misfits.span().back();
    char* const room = cells.Allocate(binary.size());
    cells.Set(first + fault.row, {room, Append(binary, room)});
  }
}

}  // namespace caravan::pg
