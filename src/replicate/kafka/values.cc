#include "replicate/kafka/values.h"

#include <arrow/array/array_base.h>
#include <fmt/format.h>

#include <algorithm>

#include "pg/calendar.h"
#include "pg/digits.h"
#include "pg/hex.h"
#include "pg/render.h"
#include "replicate/capture.h"
#include "replicate/kafka/spelling.h"

namespace caravan::replicate {
namespace {

using enum Encoding::Kind;
using pg::Family;

int64_t Count(const Json& value) {
  const auto count = ParseInteger<int64_t>(value.text);
  if (!count) throw Refusal("is not the integer that its type calls for");
  return *count;
}

std::string SpellBytes(std::string_view bytes) {
  std::string text = "\\x" + std::string(2 * bytes.size(), 0);
  pg::WriteHex(bytes, text.data() + 2);
  return text;
}

std::string SpellHstore(const Json& value) {
  JsonParser parser;
  const Json* const pairs = value.is_string() ? parser.Parse(value.text) : &value;
  if (pairs == nullptr || !pairs->is_object()) return std::string(value.text);
  std::string out;
  const auto quote = [&](std::string_view text) {
    out += '"';
    for (const char c : text) out.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
    out += '"';
  };
  for (const Json& pair : *pairs) {
    if (!out.empty()) out += ", ";
    quote(pair.name);
    out += "=>";
    pair.has_value() ? quote(pair.text) : void(out += "NULL");
  }
  return out;
}

/// An integer as PostgreSQL prints it, with at most that many digits.
bool IsPlainInteger(std::string_view text, size_t digits) {
  if (text.starts_with('-') && !text.starts_with("-0")) text.remove_prefix(1);
  return !text.empty() && text.size() <= digits && std::ranges::all_of(text, pg::IsDigit) &&
         (text.size() == 1 || text.front() != '0');
}

bool IsPlainTimestamp(std::string_view text, bool is_zoned, int places) {
  const auto moment =
      text.find('-') == 4 && !text.ends_with("BC") ? pg::ParseMoment(text) : std::nullopt;
  if (!moment || places < 0 || places > 6) return false;
  return moment->clock.micros % static_cast<int64_t>(pg::kPowersOfTen[6 - places]) == 0 &&
         text == SpellInUtc(*moment, is_zoned);
}

}  // namespace

ValueReader::ValueReader(const Column& column, const Dialect& dialect)
    : name_(column.name), type_(column.base_type), dialect_(&dialect), bare_(type_.bare_name()) {
  if (type_.is_array()) bare_.resize(bare_.size() - 2);
  const std::string_view name = type_.name();
  if (const size_t open = name.find('('); open != std::string_view::npos) {
    const std::string_view inside = name.substr(open + 1, name.find(')') - open - 1);
    const size_t comma = inside.find(',');
    length_ = ParseInteger<int>(inside.substr(0, comma));
    if (comma != std::string_view::npos) {
      scale_ = ParseInteger<int>(inside.substr(comma + 1)).value_or(0);
    }
  }
}

bool ValueReader::may_lose_values() const {
  if (!type_.is_array()) return false;
  const Family family = type_.family();
  return bare_ == "smallint" || family == Family::kBool ||
         (family >= Family::kFloat && family <= Family::kTimestamp);
}

Encoding ValueReader::Infer(const Json& value) const {
  const Family family = type_.family();
  if (family == Family::kBytes) return {dialect_->binaries == "hex" ? kPlain : kBytes};
  if (!dialect_->is_debezium()) return {};
  const bool is_decimal = family == Family::kNumeric || bare_ == "money";
  if (is_decimal && value.is_object()) return {kVariableDecimal};
  if (is_decimal && value.is_string()) {
    if (dialect_->decimals == "precise" && length_) return {kDecimal, scale_};
    const bool may_be_base64 = value.text.size() % 4 == 0 &&
                               value.text.find_first_of(".-") == std::string_view::npos &&
                               value.text != "Infinity";
    if (may_be_base64 && (dialect_->decimals.empty() || dialect_->decimals == "precise")) {
      throw Refusal("may be a decimal in base64, and the message has no schema to give its scale",
                    "give --setting decimal.handling.mode=string, or =precise if the base's column "
                    "has the source's scale");
    }
  }
  if (bare_ == "point" && value.is_object()) return {kPoint};
  if (bare_.starts_with("bit") && value.is_string()) {
    return {kBits, bare_ == "bit" ? length_.value_or(1) : -1};
  }
  if (value.is_string()) {
    return {dialect_->times == "isostring" && !is_zoned() && family >= Family::kDate &&
                    family <= Family::kTimestamp
                ? kLocalIso
                : kPlain};
  }
  if (bare_.starts_with("interval")) return {kMicroDuration};
  if (family == Family::kDate) return {kDays};
  if (family != Family::kTime && family != Family::kTimestamp) return {};
  const std::string& mode = dialect_->times;
  if (mode.empty() || mode == "isostring") {
    throw Refusal("is a time in a unit that the message does not name",
                  "give the connector's --setting time.precision.mode; Debezium's default is "
                  "adaptive, which needs the source's precision in the base's column");
  }
  const bool adapts =
      mode == "adaptive" || (mode.starts_with("adaptive") && family != Family::kTime);
  const bool is_coarse = mode == "connect" || (adapts && length_.value_or(6) <= 3);
  const int64_t fine = mode == "nanoseconds" ? 1'000'000'000 : 1'000'000;
  return {family == Family::kTime ? kTime : kTimestamp, is_coarse ? 1'000 : fine};
}

std::optional<std::string> ValueReader::SpellPlain(const Json& value, bool has_schema) const {
  if (bare_.ends_with("hstore")) return SpellHstore(value);
  const Family family = type_.family();
  if (!value.is_scalar()) {
    if (family == Family::kJson || family == Family::kText) return value.Write();
    throw Refusal("is a structure that Caravan cannot turn into " + type_.name(),
                  "make the base's column jsonb, or leave the column out at the source");
  }
  if (family == Family::kBytes) {
    if (dialect_->binaries == "hex") return "\\x" + std::string(value.text);
    if (dialect_->binaries == "base64" || !has_schema) return SpellBytes(DecodeBase64(value.text));
    throw Refusal("may be base64 or hex", "give the connector's --setting binary.handling.mode");
  }
  if (value.kind == Json::Kind::kBool && bare_.starts_with("bit")) {
    return value.text == "true" ? "1" : "0";
  }
  if (value.kind == Json::Kind::kBool && family == Family::kBool)
    return std::string(1, value.text[0]);
  if (family < Family::kDate || family > Family::kTimestamp) return std::nullopt;
  if (!value.is_string()) throw Refusal("is a time in a unit that its schema does not name");
  if (family == Family::kTime || value.text.starts_with('{')) return std::nullopt;
  std::string text = SpellMoment(value.text);
  const auto moment = pg::ParseMoment(text);
  if (moment && is_zoned() && !moment->clock.offset) {
    throw Refusal("has no time zone", "make the base's column a timestamp without one");
  }
  // Oracle's dates have a clock.
  if (moment && family == Family::kDate && moment->clock.micros == 0 && !moment->clock.finer) {
    return SpellDays(moment->days);
  }
  if (moment && moment->clock.offset == 0 && !moment->clock.finer && is_zoned()) {
    return SpellInUtc(*moment, true);
  }
  return text;
}

std::optional<std::string> ValueReader::Spell(const Json& value, const Encoding* given) const {
  const Encoding inferred = given == nullptr ? Infer(value) : Encoding();
  const Encoding& encoding = given == nullptr ? inferred : *given;
  switch (encoding.kind) {
    case kPlain:
      return SpellPlain(value, given != nullptr);
    case kBytes: {
      if (!value.is_string()) throw Refusal("is not base64");
      std::string bytes = DecodeBase64(value.text);
      // With include.unknown.datatypes, a type that Debezium does not know comes as its text.
      const bool is_text = type_.family() == Family::kOther && !type_.is_known();
      return is_text ? bytes : SpellBytes(bytes);
    }
    case kDecimal:
      if (value.kind == Json::Kind::kNumber) return std::nullopt;  // With decimal.format=NUMERIC.
      return SpellDecimal(DecodeBase64(value.text), encoding.scale);
    case kVariableDecimal:
      return SpellDecimal(DecodeBase64(value["value"].text), Count(value["scale"]));
    case kDays:
      return SpellDays(Count(value));
    case kTime:
      return SpellTime(Count(value), encoding.scale);
    case kTimestamp: {
      std::string text = SpellTimestamp(Count(value), encoding.scale);
      if (is_zoned()) {
        throw Refusal("has no time zone", "make the base's column a timestamp without one");
      }
      return text;
    }
    case kLocalIso:
      return SpellMoment(value.text.substr(0, value.text.find('Z')));
    case kMicroDuration:
      if (const int64_t micros = Count(value);
          (micros > -pg::kMicrosPerDay && micros < pg::kMicrosPerDay) ||
          dialect_->accepted.contains(Risk::kFlatIntervals)) {
        const std::string seconds = fmt::format("{:07}", micros < 0 ? 0UL - micros : micros);
        return fmt::format("{}{}.{} seconds", micros < 0 ? "-" : "",
                           seconds.substr(0, seconds.size() - 6),
                           seconds.substr(seconds.size() - 6));
      }
      throw Refusal(
          "is an interval whose months and days were turned into microseconds",
          "set the connector's interval.handling.mode=string, or --accept flat-intervals");
    case kBits:
      return SpellBits(DecodeBase64(value.text),
                       bare_ == "bit varying" && length_ ? -1 : encoding.scale);
    case kPoint:
      if (bare_ != "point") return SpellPlain(value, true);
      return fmt::format("({},{})", value["x"].text, value["y"].text);
    case kUnknown:
      if (type_.family() == Family::kJson) return value.Write();
      if (!value.is_scalar()) return SpellPlain(value, true);
  }
  throw Refusal("has a schema that gives no scale or unit that Caravan knows");
}

std::string ValueReader::SpellArray(const Json& array, const Encoding* encoding) const {
  std::string out = "{";
  for (const Json& element : array) {
    if (out.size() > 1) out += ',';
    if (!element.has_value()) {
      pg::AppendArrayElement(pg::kNull, out);
      continue;
    }
    const auto spelled = Spell(element, encoding);
    pg::AppendArrayElement(spelled ? *spelled : element.text, out);
  }
  return out += '}';
}

/// True only of text that fits, and is spelled as PostgreSQL would. It saves most calls to Check().
bool ValueReader::SurelyFits(std::string_view text) const {
  if (type_.is_array()) return false;
  switch (type_.family()) {
    case Family::kInteger:
      return IsPlainInteger(text, bare_ == "bigint" ? 18 : (bare_ == "integer" ? 9 : 4));
    case Family::kNumeric: {
      const size_t point = std::min(text.find('.'), text.size());
      const std::string_view places = text.substr(std::min(point + 1, text.size()));
      return IsPlainInteger(text.substr(0, point), length_ ? std::max(*length_ - scale_, 0) : 38) &&
             std::ranges::all_of(places, pg::IsDigit) && !text.ends_with('.') &&
             (length_ ? std::ssize(places) == scale_ : places.size() <= 38);
    }
    case Family::kText:
      return text.find('\0') == std::string_view::npos &&
             (bare_ == "text" ||
              (bare_ == "character varying" && std::ssize(text) <= length_.value_or(INT32_MAX)));
    case Family::kBool:
      return text == "t" || text == "f";
    case Family::kDate: {
      int32_t days = 0;
      return pg::ParsePlainDate(text, days);
    }
    case Family::kTimestamp:
      return IsPlainTimestamp(text, is_zoned(), length_.value_or(6));
    default:
      return false;
  }
}

pg::Cell ValueReader::Check(std::string_view text, pg::Cells& room) const {
  const pg::Parsed parsed = type_.FromText({&text, 1});
  if (!parsed.invalid.empty()) {
    throw Refusal(parsed.invalid.front().reason,
                  "widen the column in the base and run again, or give the column there another "
                  "type and start a new store");
  }
  pg::Cells spelled;
  pg::ToText(*parsed.array, spelled);
  room.AddCopy(spelled[0]);
  return room.span().back();
}

pg::Cell ValueReader::Read(const Json& value, const Encoding* encoding, pg::Cells& room) const {
  if (!value.has_value()) return pg::kNull;
  try {
    const bool is_list = value.kind == Json::Kind::kArray;
    if (is_list && !type_.is_array()) encoding = nullptr;
    const auto spelled = is_list && type_.is_array()             ? SpellArray(value, encoding)
                         : type_.is_array() && value.is_string() ? std::nullopt
                                                                 : Spell(value, encoding);
    if (!spelled) return SurelyFits(value.text) ? value.text : Check(value.text, room);
    if (!SurelyFits(*spelled)) return Check(*spelled, room);
    room.AddCopy(*spelled);
    return room.span().back();
  } catch (const Error& error) {
    throw Refusal(
        fmt::format("column {}: {} {}", QuoteName(name_),
                    Excerpt(value.is_scalar() ? value.text : value.Write()), error.what()),
        error.hint());
  }
}

bool IsUnavailable(const Json& value, const Dialect& dialect) {
  const auto is_text = [&](const Json& text) {
    return text.is_string() &&
           (text.text == dialect.placeholder || text.text == dialect.placeholder_base64 ||
            text.text == dialect.placeholder_hex || text.text == dialect.placeholder_hstore);
  };
  if (value.size == 0) return is_text(value);
  const Json& first = *value.begin();
  if (value.is_object()) return value.size == 1 && first.name == first.text && is_text(first);
  if (value.size == 1 && (is_text(first) || first.text == dialect.placeholder_uuid)) return true;
  if (value.size != dialect.placeholder.size()) return false;
  size_t place = 0;
  for (const Json& element : value) {
    const auto byte = static_cast<signed char>(dialect.placeholder[place++]);
    if (ParseInteger<int>(element.text) != byte) return false;
  }
  return true;
}

}  // namespace caravan::replicate
