#include "archive/facts.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "archive/layout.h"
#include "delta/state.h"

namespace caravan::archive {
namespace {

constexpr uint64_t kDigestMask = (uint64_t{1} << 62) - 1;
/// Kafka's messages had no timestamps before, so an earlier one is from a clock that was not set.
constexpr Day kFirstCredibleDay = std::chrono::January / 1 / 2016;

/// SplitMix64's finaliser.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

template <typename Type>
const auto* ValuesOf(const arrow::RecordBatch& rows, const char* name) {
  const auto column = rows.GetColumnByName(name);
  if (!column || column->type_id() != Type::type_id || column->null_count() > 0) {
    throw Error(fmt::format("some rows lack their {}", name));
  }
  return rows.column_data(rows.schema()->GetFieldIndex(name))
      ->template GetValues<typename Type::c_type>(1);
}

}  // namespace

Tally Tally::Of(const arrow::RecordBatch& rows) {
  const int32_t* const partitions = ValuesOf<arrow::Int32Type>(rows, kPartitionColumn);
  const int64_t* const offsets = ValuesOf<arrow::Int64Type>(rows, kOffsetColumn);
  uint64_t sum = 0;
  for (int64_t row = 0; row < rows.num_rows(); ++row)
    sum += Mix(Mix(partitions[row] + uint64_t{1}) + offsets[row]);
  return {rows.num_rows(), static_cast<int64_t>(sum & kDigestMask)};
}

Tally& Tally::operator+=(const Tally& more) {
  rows += more.rows;
  digest = static_cast<int64_t>((static_cast<uint64_t>(digest) + more.digest) & kDigestMask);
  return *this;
}

int64_t Facts::PaddedBytes(int width) const {
  return plain_bytes + tally.rows * 8 * std::max(width - columns, 0);
}

void Facts::Include(const arrow::RecordBatch& rows) {
  tally += Tally::Of(rows);
  plain_bytes += PlainBytes(rows, rows.num_rows());
  columns = rows.num_columns();
  const auto times =
      std::dynamic_pointer_cast<arrow::TimestampArray>(rows.GetColumnByName(kTimestampColumn));
  const Time now = Now();
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    const Time time(
        std::chrono::microseconds(times && times->IsValid(row) ? times->Value(row) : 0));
    newest = std::max(newest, time < kFirstCredibleDay ? now : std::min(time, now));
  }
}

std::optional<Facts> Facts::Of(const delta::Add& file) {
  const auto text = [](const delta::Strings& strings, const std::string& name) {
    const auto found = strings.find(name);
    return found == strings.end() ? std::string() : found->second;
  };
  const auto number = [&](const std::string& name) {
    const std::string digits = text(file.tags, name);
    int64_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  };
  const auto day = ParseDay(text(file.partition_values, kDayColumn));
  if (!day || !file.tags.contains("xxh128") || number("rows") <= 0) return std::nullopt;
  return Facts{.day = *day,
               .tally = {number("rows"), number("digest")},
               .checksum = text(file.tags, "xxh128"),
               .plain_bytes = number("plainBytes"),
               .columns = static_cast<int>(number("columns")),
               .waiting_since = delta::FromMillis(number("waitingSince")),
               .newest = delta::FromMillis(number("newest")),
               .merges = static_cast<int>(number("merges")),
               .guide = {number("guideOffset"), number("guideLength")},
               .output = text(file.tags, "output"),
               .planned = delta::FromMillis(number("planned"))};
}

void Facts::WriteTo(delta::Add& file) const {
  file.partition_values = {{kDayColumn, FormatDay(day)}};
  file.tags = {{"xxh128", checksum}};
  const auto set = [&](const char* name, int64_t value) {
    if (value != 0) file.tags[name] = std::to_string(value);
  };
  set("rows", tally.rows);
  set("digest", tally.digest);
  set("plainBytes", plain_bytes);
  set("columns", columns);
  set("waitingSince", delta::ToMillis(waiting_since));
  set("newest", delta::ToMillis(newest));
  set("merges", merges);
  set("guideOffset", guide.offset);
  set("guideLength", guide.length);
  set("planned", delta::ToMillis(planned));
  if (!output.empty()) file.tags["output"] = output;
}

int64_t PlainBytes(const arrow::RecordBatch& batch, int64_t rows) {
  int64_t bytes = 0;
  for (const auto& column : batch.column_data()) {
    if (rows > 0 && arrow::is_binary_like(column->type->id())) {
      const auto* const offsets = column->GetValues<int32_t>(1);
      bytes += offsets[rows] - offsets[0] + 4 * rows;
    } else {
      bytes += rows * std::max(1, column->type->byte_width());
    }
  }
  return bytes;
}

arrow::RecordBatchVector CutBySize(const arrow::RecordBatch& batch, int64_t bytes) {
  std::vector<const int32_t*> offsets;
  int64_t width = PlainBytes(batch, 1);
  for (const auto& column : batch.column_data()) {
    if (!arrow::is_binary_like(column->type->id())) continue;
    offsets.push_back(column->GetValues<int32_t>(1));
    width -= offsets.back()[1] - offsets.back()[0];
  }
  const auto before = [&](int64_t row) {
    int64_t total = row * width;
    for (const int32_t* column : offsets) total += column[row];
    return total;
  };
  arrow::RecordBatchVector pieces;
  for (int64_t start = 0; start < batch.num_rows();) {
    const int64_t goal = before(start) + bytes;
    int64_t end = start + 1;
    for (int64_t last = batch.num_rows(); end < last;) {
      const int64_t middle = (end + last) / 2;
      if (before(middle) < goal) {
        end = middle + 1;
      } else {
        last = middle;
      }
    }
    pieces.push_back(batch.Slice(start, end - start));
    start = end;
  }
  return pieces;
}

}  // namespace caravan::archive
