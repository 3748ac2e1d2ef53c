#include "delta/statistics.h"

#include <arrow/type.h>
#include <arrow/util/ubsan.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include <nlohmann/json.hpp>

#include "core/clock.h"

namespace caravan::delta {
namespace {

using arrow::Type;
using nlohmann::json;
using Span = Statistics::Span;

constexpr size_t kLongestText = 64;
// Readers parse only years of four digits, and Spark has another calendar before 1583.
constexpr int64_t kFirstDay = -135'000;
constexpr int64_t kLastDay = 2'932'000;
constexpr int64_t kMicrosPerDay = 86'400'000'000;

template <typename Number>
std::optional<Span> Numbers(const parquet::EncodedStatistics& found, int64_t least = INT64_MIN,
                            int64_t most = INT64_MAX) {
  if (found.min().size() != sizeof(Number) || found.max().size() != sizeof(Number))
    return std::nullopt;
  const auto load = [](const std::string& bytes) -> int64_t {
    return arrow::util::SafeLoadAs<Number>(reinterpret_cast<const uint8_t*>(bytes.data()));
  };
  if (load(found.min()) < least || load(found.max()) > most) return std::nullopt;
  return Span(load(found.min()), load(found.max()));
}

std::optional<Span> SpanOf(const parquet::EncodedStatistics* found, const arrow::DataType& type) {
  if (found == nullptr || !found->has_min || !found->has_max) return std::nullopt;
  switch (type.id()) {
    case Type::INT32:
      return Numbers<int32_t>(*found);
    case Type::INT64:
      return Numbers<int64_t>(*found);
    case Type::DATE32:
      return Numbers<int32_t>(*found, kFirstDay, kLastDay);
    case Type::TIMESTAMP:
      return Numbers<int64_t>(*found, kFirstDay * kMicrosPerDay, kLastDay * kMicrosPerDay);
    case Type::STRING:
      if (std::max(found->min().size(), found->max().size()) > kLongestText) return std::nullopt;
      return Span(found->min(), found->max());
    default:
      return std::nullopt;
  }
}

json Spell(const Statistics::Value& value, const arrow::DataType& type, bool is_max) {
  if (type.id() == Type::STRING) return std::get<std::string>(value);
  const int64_t number = std::get<int64_t>(value);
  if (type.id() == Type::DATE32) return FormatTime(Time(std::chrono::days(number))).substr(0, 10);
  if (type.id() != Type::TIMESTAMP) return number;
  return FormatTime(Time(std::chrono::microseconds(number + (is_max ? 999 : 0)))).substr(0, 23) +
         'Z';
}

std::string AsText(const json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

std::optional<Bounds> BoundsOf(const parquet::RowGroupMetaData& group, int column,
                               const arrow::DataType& type) {
  const auto span = SpanOf(group.ColumnChunk(column)->encoded_statistics().get(), type);
  if (!span) return std::nullopt;
  return Bounds{AsText(Spell(span->first, type, false)), AsText(Spell(span->second, type, true))};
}

std::map<std::string, Bounds> DecodeBounds(const std::string& stats) {
  std::map<std::string, Bounds> bounds;
  const json parsed = json::parse(stats, nullptr, /*allow_exceptions=*/false);
  if (!parsed.contains("minValues") || !parsed.contains("maxValues")) return bounds;
  const json& maxima = parsed["maxValues"];
  for (const auto& [column, min] : parsed["minValues"].items()) {
    // A struct has bounds for its fields, to any depth.
    if (!maxima.contains(column) || min.is_structured() || maxima[column].is_structured()) continue;
    bounds[column] = {AsText(min), AsText(maxima[column])};
  }
  return bounds;
}

Statistics::Statistics(const arrow::FieldVector& fields, const std::vector<int>& places) {
  for (const int place : places) columns_.push_back({fields[place], place});
}

void Statistics::Add(const parquet::RowGroupMetaData& group) {
  rows_ += group.num_rows();
  for (Column& column : columns_) {
    const auto found = group.ColumnChunk(column.place)->encoded_statistics();
    const bool counts_nulls = found && found->has_null_count;
    column.nulls = counts_nulls && column.nulls ? std::optional(*column.nulls + found->null_count)
                                                : std::nullopt;
    if (counts_nulls && found->null_count == group.num_rows()) continue;
    const auto span = SpanOf(found.get(), *column.field->type());
    column.is_bounded &= span.has_value();
    if (!span) continue;
    const Span& before = column.span ? *column.span : *span;
    column.span = Span(std::min(before.first, span->first), std::max(before.second, span->second));
  }
}

std::string Statistics::Encode() const {
  json stats = {{"numRecords", rows_},
                {"minValues", json::object()},
                {"maxValues", json::object()},
                {"nullCount", json::object()}};
  for (const Column& column : columns_) {
    const std::string& name = column.field->name();
    if (column.nulls) stats["nullCount"][name] = *column.nulls;
    if (!column.is_bounded || !column.span) continue;
    stats["minValues"][name] = Spell(column.span->first, *column.field->type(), false);
    stats["maxValues"][name] = Spell(column.span->second, *column.field->type(), true);
  }
  return stats.dump();
}

}  // namespace caravan::delta
