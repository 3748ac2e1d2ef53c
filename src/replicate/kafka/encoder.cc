#include "replicate/kafka/encoder.h"

#include <arrow/util/base64.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "pg/calendar.h"
#include "pg/hex.h"
#include "pg/render.h"
#include "pg/type.h"
#include "replicate/kafka/layout.h"
#include "replicate/kafka/spelling.h"

namespace caravan::replicate {
namespace {

constexpr std::string_view kSourceSchema =
    R"({"type":"struct","fields":[{"type":"string","optional":false,"field":"connector"},)"
    R"({"type":"string","optional":false,"field":"name"},)"
    R"({"type":"string","optional":false,"field":"schema"},)"
    R"({"type":"string","optional":false,"field":"table"},)"
    R"({"type":"int64","optional":false,"field":"ts_ms"},)"
    R"({"type":"string","optional":true,"field":"snapshot"},)"
    R"({"type":"string","optional":true,"field":"sequence"},)"
    R"({"type":"int64","optional":true,"field":"txId"},)"
    R"({"type":"int64","optional":true,"field":"lsn"}],)"
    R"("optional":false,"name":"caravan.Source","field":"source"})";

std::string Quoted(std::string_view text) {
  std::string out;
  pg::AppendJsonString(text, out);
  return out;
}

pg::Moment MomentOf(pg::Cell cell) {
  const auto moment = pg::ParseMoment(cell);
  if (!moment) throw Error("is not a date or a timestamp");
  return *moment;
}

int64_t MicrosOf(pg::Cell cell) {
  if (cell == "infinity") return kInfiniteTicks;
  if (cell == "-infinity") return kMinusInfiniteTicks;
  const pg::Moment moment = MomentOf(cell);
  if (moment.days >= kInfiniteTicks / pg::kMicrosPerDay)
    throw Error("is too late for a Debezium timestamp");
  return moment.days * pg::kMicrosPerDay + moment.clock.micros;
}

int64_t DaysOf(pg::Cell cell) {
  if (cell == "infinity") return kInfiniteDays;
  return cell == "-infinity" ? kMinusInfiniteDays : MomentOf(cell).days;
}

/// In UTC, with the signed years of ISO 8601.
std::string IsoOf(pg::Cell cell) {
  if (cell.ends_with("infinity")) return std::string(cell);
  std::string text = SpellInUtc(MomentOf(cell), false);
  text[text.find(' ')] = 'T';
  const size_t dash = text.find('-');
  if (!text.ends_with(" BC")) return (dash > 4 ? "+" : "") + text + "Z";
  const int year = std::stoi(text) - 1;
  return fmt::format("{}{:04}{}Z", year > 0 ? "-" : "", year,
                     text.substr(dash, text.size() - dash - 3));
}

}  // namespace

Encoder::Encoder(const Table& table, const std::vector<std::string>& key,
                 const std::string& store_id) {
  struct Row {
    std::string_view type;
    Form form;
    std::string_view connect;
    std::string_view logical;
  };
  // Any other type goes as its text. So does numeric, whose NaN no Decimal holds.
  // clang-format off
  static constexpr auto kRows = std::to_array<Row>({
      {"boolean",                     Form::kBool,      "boolean"},
      {"smallint",                    Form::kBare,      "int16"},
      {"integer",                     Form::kBare,      "int32"},
      {"bigint",                      Form::kBare,      "int64"},
      {"real",                        Form::kFloat,     "float"},
      {"double precision",            Form::kFloat,     "double"},
      {"bytea",                       Form::kBytes,     "bytes"},
      {"date",                        Form::kDate,      "int32",  "io.debezium.time.Date"},
      {"time without time zone",      Form::kTime,      "int64",  "io.debezium.time.MicroTime"},
      {"timestamp without time zone", Form::kTimestamp, "int64",  "io.debezium.time.MicroTimestamp"},
      {"timestamp with time zone",    Form::kZoned,     "string", "io.debezium.time.ZonedTimestamp"},
      {"json",                        Form::kString,    "string", "io.debezium.data.Json"},
      {"jsonb",                       Form::kString,    "string", "io.debezium.data.Json"},
      {"uuid",                        Form::kString,    "string", "io.debezium.data.Uuid"},
  });
  // clang-format on
  std::vector<std::string> schemas;
  for (const Column& column : table.columns) {
    const auto* const found =
        std::ranges::find(kRows, pg::Type(column.base_type).bare_name(), &Row::type);
    const Row row = found != kRows.end() ? *found : Row{{}, Form::kString, "string"};
    fields_.push_back({column.name, Quoted(column.name) + ":", row.form});
    schemas.push_back(
        fmt::format(R"({{"type":"{}","optional":true,{}"parameters":{{"{}":{}}},"field":{}}})",
                    row.connect, Clause(R"("name":"{}","version":1,)", row.logical), kTypeParameter,
                    Quoted(column.base_type), Quoted(column.name)));
  }
  const std::string name = table.name.label();
  std::vector<std::string> key_schemas;
  for (const std::string& column : key) {
    key_.push_back(table.Require(column));
    key_schemas.push_back(schemas[key_.back()]);
  }
  key_opening_ = fmt::format(
      R"({{"schema":{{"type":"struct","fields":[{}],"optional":false,"name":{}}},"payload":{{)",
      fmt::join(key_schemas, ","), Quoted(name + ".Key"));
  const std::string row = fmt::format(R"("type":"struct","fields":[{}],"optional":true,"name":{})",
                                      fmt::join(schemas, ","), Quoted(name + ".Value"));
  value_opening_ = fmt::format(
      R"({{"schema":{{"type":"struct","fields":[{{{0},"field":"before"}},{{{0},"field":"after"}},{1},)"
      R"({{"type":"string","optional":false,"field":"op"}},)"
      R"({{"type":"int64","optional":true,"field":"ts_ms"}}],"optional":false,"name":{2}}},)"
      R"("payload":{{"before":)",
      row, kSourceSchema, Quoted(name + ".Envelope"));
  source_opening_ =
      fmt::format(R"(,"source":{{"connector":"caravan","name":{},"schema":{},"table":{})",
                  Quoted(store_id), Quoted(table.name.schema), Quoted(table.name.name));
}

void Encoder::Append(size_t place, pg::Cell cell, std::string& out) const {
  const Field& field = fields_[place];
  if (out.back() != '{') out += ',';
  out += field.label;
  try {
    switch (pg::IsNull(cell) ? Form::kBare : field.form) {
      case Form::kString:
        return pg::AppendJsonString(cell, out);
      case Form::kBare:
        out += pg::IsNull(cell) ? "null" : cell;
        return;
      case Form::kBool:
        out += cell.starts_with('t') ? "true" : "false";
        return;
      case Form::kFloat:  // NaN and the infinities are strings, and -0 must not be an integer.
        if (cell.find_first_of("NI") != std::string_view::npos)
          return pg::AppendJsonString(cell, out);
        out += cell == "-0" ? "-0.0" : cell;
        return;
      case Form::kBytes: {
        std::string bytes(cell.size() / 2 - 1, 0);
        if (!pg::ReadHex(cell.substr(2), bytes.data())) throw Error("is not in hex");
        return pg::AppendJsonString(arrow::util::base64_encode(bytes), out);
      }
      case Form::kDate:
        out += std::to_string(DaysOf(cell));
        return;
      case Form::kTime:
        out += std::to_string(pg::ParseClock(cell).value().micros);
        return;
      case Form::kTimestamp:
        out += std::to_string(MicrosOf(cell));
        return;
      case Form::kZoned:
        return pg::AppendJsonString(IsoOf(cell), out);
    }
  } catch (const Error& error) {
    throw Error(
        fmt::format("column {}: {} {}", QuoteName(field.name), Excerpt(cell), error.what()));
  }
}

const std::string& Encoder::Key(std::span<const pg::Cell> cells) {
  key_text_ = key_opening_;
  for (const size_t place : key_) Append(place, cells[place], key_text_);
  return key_text_ += "}}";
}

const std::string& Encoder::Value(char operation, std::span<const pg::Cell> cells,
                                  const Stamp& stamp) {
  std::string& out = value_text_ = value_opening_;
  if (operation != 'd') out += R"(null,"after":)";
  out += operation == 't' ? "null" : "{";
  if (operation != 't') {
    for (size_t place = 0; place < fields_.size(); ++place) {
      const bool counts = operation != 'd' || key_.empty() || std::ranges::count(key_, place) > 0;
      Append(place, counts ? cells[place] : pg::kNull, out);
    }
    out += operation == 'd' ? R"(},"after":null)" : "}";
  }
  out += source_opening_;
  const char* const snapshot = stamp.starts_snapshot ? "first" : "true";
  fmt::format_to(
      std::back_inserter(out),
      R"(,"ts_ms":{0},"snapshot":"{1}","sequence":"[\"{2}\",\"{3}\"]","txId":{2},"lsn":{3}}},)"
      R"("op":"{4}","ts_ms":{0}}}}})",
      stamp.time.time_since_epoch().count() / 1000, operation == 'r' ? snapshot : "false",
      stamp.version, stamp.serial, operation);
  return out;
}

}  // namespace caravan::replicate
