#include "replicate/kafka/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "pg/type.h"

namespace caravan::replicate {
namespace {

using enum Encoding::Kind;

struct Row {
  std::string_view name;  // A logical type, or one of Connect's own.
  std::string_view type;
  Encoding::Kind kind = kPlain;
  int64_t scale = 0;
};

// clang-format off
constexpr auto kRows = std::to_array<Row>({
    {"int8",                                    "smallint"},
    {"int16",                                   "smallint"},
    {"int32",                                   "integer"},
    {"int64",                                   "bigint"},
    {"float",                                   "real"},
    {"float32",                                 "real"},
    {"double",                                  "double precision"},
    {"float64",                                 "double precision"},
    {"boolean",                                 "boolean"},
    {"string",                                  "text"},
    {"bytes",                                   "bytea",       kBytes},
    {"org.apache.kafka.connect.data.Decimal",   "numeric",     kDecimal},
    {"org.apache.kafka.connect.data.Date",      "date",        kDays},
    {"org.apache.kafka.connect.data.Time",      "time",        kTime,      1'000},
    {"org.apache.kafka.connect.data.Timestamp", "timestamp",   kTimestamp, 1'000},
    {"io.debezium.data.VariableScaleDecimal",   "numeric",     kVariableDecimal},
    {"io.debezium.data.Json",                   "json"},
    {"io.debezium.data.Uuid",                   "uuid"},
    {"io.debezium.data.Bits",                   "bit varying", kBits},
    {"io.debezium.data.geometry.Point",         "point",       kPoint},
    {"io.debezium.time.Year",                   "integer"},
    {"io.debezium.time.Date",                   "date",        kDays},
    {"io.debezium.time.Time",                   "time",        kTime,      1'000},
    {"io.debezium.time.MicroTime",              "time",        kTime,      1'000'000},
    {"io.debezium.time.NanoTime",               "time",        kTime,      1'000'000'000},
    {"io.debezium.time.Timestamp",              "timestamp",   kTimestamp, 1'000},
    {"io.debezium.time.MicroTimestamp",         "timestamp",   kTimestamp, 1'000'000},
    {"io.debezium.time.NanoTimestamp",          "timestamp",   kTimestamp, 1'000'000'000},
    {"io.debezium.time.IsoDate",                "date",        kLocalIso},
    {"io.debezium.time.IsoTime",                "time",        kLocalIso},
    {"io.debezium.time.IsoTimestamp",           "timestamp",   kLocalIso},
    {"io.debezium.time.ZonedTimestamp",         "timestamptz"},
    {"io.debezium.time.ZonedTime",              "timetz"},
    {"io.debezium.time.Interval",               "interval"},
    {"io.debezium.time.MicroDuration",          "interval",    kMicroDuration},
});
// clang-format on

const Row* FindRow(std::string_view name) {
  const auto* const row = std::ranges::find(kRows, name, &Row::name);
  return row == kRows.end() ? nullptr : row;
}

/// A type's name goes into SQL, so one from a message counts only if every server has it.
bool IsBuiltIn(std::string_view type) {
  constexpr std::string_view kOthers =
      "|inet|cidr|macaddr|macaddr8|xml|point|line|lseg|box|path|polygon|circle|tsvector|tsquery|"
      "oid|pg_lsn|bit varying|int4range|int8range|numrange|daterange|tsrange|tstzrange|";
  if (pg::Type(type).is_known()) return true;
  if (type.ends_with("[]")) type.remove_suffix(2);
  const size_t open = type.find('(');
  if (open != std::string_view::npos) {
    return (type.substr(0, open) == "bit" || type.substr(0, open) == "bit varying") &&
           type.ends_with(')') && ParseInteger<int>(type.substr(open + 1, type.size() - open - 2));
  }
  return type.find('|') == std::string_view::npos &&
         kOthers.find(fmt::format("|{}|", type)) != std::string_view::npos;
}

Encoding ReadScalar(const Json& schema) {
  const std::string_view name = schema["name"].text;
  const Row* row = FindRow(name);
  if (row == nullptr &&
      (schema["type"].text == "string" || !name.starts_with("io.debezium.time"))) {
    row = FindRow(schema["type"].text);
  }
  if (row == nullptr) return {.kind = kUnknown, .type = "jsonb"};
  Encoding encoding{row->kind, row->scale, std::string(row->type)};
  const Json& parameters = schema["parameters"];
  if (row->kind == kDecimal || row->kind == kBits) {
    const auto scale = ParseInteger<int>(parameters[row->kind == kBits ? "length" : "scale"].text);
    if (!scale) return {.kind = kUnknown, .type = encoding.type};
    encoding.scale = *scale;
    const int precision =
        ParseInteger<int>(parameters["connect.decimal.precision"].text).value_or(0);
    if (precision > 0 && precision <= 1000 && *scale >= 0 && *scale <= precision) {
      encoding.type = fmt::format("numeric({},{})", precision, *scale);
    }
  }
  if (const Json& own = parameters[kTypeParameter]; own.is_string() && IsBuiltIn(own.text)) {
    encoding.type = own.text;
  }
  return encoding;
}

Encoding ReadEncoding(const Json& schema) {
  const bool is_array = schema["type"].text == "array";
  Encoding encoding = ReadScalar(is_array ? schema["items"] : schema);
  encoding.is_array = is_array && encoding.kind != kUnknown;
  encoding.type = pg::Type(encoding.type + (encoding.is_array ? "[]" : "")).name();
  return encoding;
}

Layout ReadLayout(const Json& schema) {
  const Json* fields = &schema["fields"];
  for (const Json& field : schema["fields"]) {
    const std::string_view name = field["field"].text;
    if ((name == "before" || name == "after") && field["fields"].exists())
      fields = &field["fields"];
  }
  Layout layout;
  for (const Json& field : *fields) {
    layout.push_back({std::string(field["field"].text), ReadEncoding(field),
                      field["default"].has_value() ? field["default"].Write() : "",
                      field["optional"].text == "true"});
  }
  // A key that is one bare value.
  if (!fields->exists()) layout.push_back({"", ReadEncoding(schema)});
  return layout;
}

}  // namespace

const Field* Image::FieldOf(std::string_view name, size_t place) const {
  if (!layout) return nullptr;
  if (place < layout->size() && (*layout)[place].name == name) return &(*layout)[place];
  const auto field = std::ranges::find(*layout, name, &Field::name);
  return field == layout->end() ? nullptr : &*field;
}

Image Layouts::Unwrap(std::string_view text, JsonParser& parser) {
  constexpr std::string_view kOpening = R"({"schema":)";
  constexpr std::string_view kBetween = R"(,"payload":)";
  constexpr size_t kMostKnown = 4096;
  if (text.starts_with(kOpening) && text.ends_with('}')) {
    const std::string_view inside = text.substr(kOpening.size(), text.size() - kOpening.size() - 1);
    if (const auto* const between = static_cast<const char*>(
            memmem(inside.data(), inside.size(), kBetween.data(), kBetween.size()))) {
      const auto known = known_.find(std::string_view(inside.begin(), between));
      const std::string_view rest(between + kBetween.size(), inside.end());
      const Json* const payload = known != known_.end() ? parser.Parse(rest) : nullptr;
      if (payload != nullptr) return {payload, known->second};
    }
  }
  const Json* const whole = parser.Parse(text);
  if (whole == nullptr) return {};
  const Json& schema = (*whole)["schema"];
  const Json& payload = (*whole)["payload"];
  if (whole->size != 2 || !schema.exists() || !payload.exists() || schema.is_scalar()) {
    return {whole};
  }
  if (!schema["type"].exists()) return {&payload};
  if (known_.size() > kMostKnown) known_.clear();
  auto& layout = known_[schema.Write()];
  if (!layout) layout = std::make_shared<Layout>(ReadLayout(schema));
  return {&payload, layout};
}

}  // namespace caravan::replicate
