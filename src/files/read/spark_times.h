#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

namespace parquet {
class FileMetaData;
class ParquetFileReader;
}  // namespace parquet

// The old ways in which Spark, Hive and Impala keep time in Parquet.
namespace caravan::files {

/// An INT96 holds more than any Arrow timestamp, and Arrow drops or wraps the rest without a word.
/// This looks at the stored values first.
class Int96Survey {
 public:
  /// Throws if no unit holds the values of these leaf columns and row groups.
  Int96Survey(parquet::ParquetFileReader& file, std::span<const int> groups,
              std::span<const int> leaves, const std::string& place);

  /// The unit to read them in: microseconds, unless some have nanoseconds.
  [[nodiscard]] arrow::TimeUnit::type unit() const { return unit_; }

  /// Corrects what Arrow makes of the far future, which Spark writes as a negative day.
  [[nodiscard]] std::shared_ptr<arrow::Array> Correct(std::shared_ptr<arrow::Array> array) const;

 private:
  arrow::TimeUnit::type unit_;
  std::map<int64_t, int64_t> corrections_;
};

/// Whether Spark wrote the file in its hybrid Julian calendar.
bool HasLegacyCalendar(const parquet::FileMetaData& file);

/// Whether `array` has a date or time so old that the two calendars disagree on it.
bool HasAncientTimes(const arrow::Array& array);

}  // namespace caravan::files
