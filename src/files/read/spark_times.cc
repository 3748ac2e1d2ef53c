#include "files/read/spark_times.h"

#include <arrow/array.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"

namespace caravan::files {
namespace {

constexpr int64_t kFirstGregorianDay = -141'427;       // 1582-10-15
constexpr int64_t kFirstZonedSecond = -2'208'988'800;  // 1900-01-01

template <typename Visit>
void ForEachInt96(parquet::ColumnReader& column, Visit visit) {
  constexpr int kAtOnce = 1024;
  std::array<parquet::Int96, kAtOnce> values{};
  std::array<int16_t, kAtOnce> definitions{};
  std::array<int16_t, kAtOnce> repetitions{};
  auto& reader = static_cast<parquet::Int96Reader&>(column);
  while (reader.HasNext()) {
    int64_t count = 0;
    reader.ReadBatch(kAtOnce, definitions.data(), repetitions.data(), values.data(), &count);
    std::for_each_n(values.begin(), count, visit);
  }
}

}  // namespace

Int96Survey::Int96Survey(parquet::ParquetFileReader& file, std::span<const int> groups,
                         std::span<const int> leaves, const std::string& place)
    : unit_(arrow::TimeUnit::MICRO) {
  constexpr int64_t kMaxNanosecondDays = 106'750;
  constexpr int64_t kMaxMicrosecondDays = kMaxNanosecondDays * 1000;
  bool is_distant = false;
  for (const int leaf : leaves) {
    const parquet::ColumnDescriptor& column = *file.metadata()->schema()->Column(leaf);
    if (column.physical_type() != parquet::Type::INT96) continue;
    const bool is_nested =
        column.path()->ToDotVector().size() > 1 || column.max_repetition_level() > 0;
    const auto survey = [&](const parquet::Int96& value) {
      int64_t nanoseconds = 0;
      std::memcpy(&nanoseconds, value.value.data(), sizeof nanoseconds);
      const int64_t days = static_cast<int32_t>(value.value[2]) - parquet::kJulianToUnixEpochDays;
      if (nanoseconds % 1000 != 0) unit_ = arrow::TimeUnit::NANO;
      is_distant |= std::abs(days) > kMaxNanosecondDays;
      const bool is_wrapped = static_cast<int32_t>(value.value[2]) < 0 || nanoseconds < 0;
      if ((is_wrapped ? is_nested : days > kMaxMicrosecondDays) ||
          (is_distant && unit_ == arrow::TimeUnit::NANO)) {
        throw Error(fmt::format("{}, column {}: no timestamp type holds its INT96 values", place,
                                Excerpt(column.name())));
      }
      if (!is_wrapped) return;
      corrections_[parquet::Int96GetMicroSeconds(value)] = static_cast<int64_t>(
          static_cast<uint64_t>(days) * parquet::kMicrosecondsPerDay + nanoseconds / 1000);
    };
    for (const int group : groups) ForEachInt96(*file.RowGroup(group)->Column(leaf), survey);
  }
}

std::shared_ptr<arrow::Array> Int96Survey::Correct(std::shared_ptr<arrow::Array> array) const {
  if (corrections_.empty() || array->type_id() != arrow::Type::TIMESTAMP) return array;
  arrow::TimestampBuilder builder(array->type(), arrow::default_memory_pool());
  for (const auto value : static_cast<const arrow::TimestampArray&>(*array)) {
    const auto correction = value ? corrections_.find(*value) : corrections_.end();
    Check(builder.AppendOrNull(correction == corrections_.end() ? value : correction->second));
  }
  return Unwrap(builder.Finish());
}

bool HasLegacyCalendar(const parquet::FileMetaData& file) {
  const auto& metadata = file.key_value_metadata();
  if (!metadata) return false;
  const std::string version = metadata->Get("org.apache.spark.version").ValueOr("");
  return version.starts_with("2.") || metadata->Contains("org.apache.spark.legacyDateTime") ||
         metadata->Contains("org.apache.spark.legacyINT96");
}

bool HasAncientTimes(const arrow::Array& array) {
  const auto has_before = [](const auto& values, int64_t first) {
    return std::any_of(values.begin(), values.end(), [&](auto v) { return v && *v < first; });
  };
  if (array.type_id() == arrow::Type::DATE32) {
    return has_before(static_cast<const arrow::Date32Array&>(array), kFirstGregorianDay);
  }
  if (array.type_id() == arrow::Type::TIMESTAMP) {
    constexpr std::array<int64_t, 4> kPerSecond = {1, 1'000, 1'000'000, 1'000'000'000};
    const auto unit = static_cast<const arrow::TimestampType&>(*array.type()).unit();
    return has_before(static_cast<const arrow::TimestampArray&>(array),
                      kFirstZonedSecond * kPerSecond[unit]);
  }
  return std::ranges::any_of(array.data()->child_data, [](const auto& child) {
    return HasAncientTimes(*arrow::MakeArray(child));
  });
}

}  // namespace caravan::files
