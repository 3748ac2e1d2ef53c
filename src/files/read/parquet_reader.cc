#include <arrow/array/array_binary.h>
#include <arrow/array/builder_time.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/statistics.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "files/read/file_reader.h"
#include "files/read/spark_times.h"
#include "files/read/text_stream.h"
#include "files/read/typed_arrays.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

constexpr int64_t kFirstBatchRows = 16;
constexpr int64_t kMaxBatchRows = 16 << 10;
constexpr int64_t kReadBytes = 32 << 10;  // For each column; a larger page is read at once.

void AddLeaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const auto& child : field.children) AddLeaves(child, leaves);
}

std::optional<std::string> BoundAsText(const arrow::Scalar& bound) {
  const auto array = Unwrap(arrow::MakeArrayFromScalar(bound, 1));
  pg::Cells cells;
  pg::ToText(*array, cells);
  if (pg::IsNull(cells[0]) || !IsUtf8(cells[0])) return std::nullopt;
  return std::string(cells[0]);
}

/// Gives the bytes of an ENUM or INTERVAL column their type. Other columns have a null `meaning`.
std::shared_ptr<arrow::Array> Interpret(std::shared_ptr<arrow::Array> array,
                                        const std::shared_ptr<arrow::DataType>& meaning) {
  if (!meaning) return array;
  if (array->type_id() != arrow::Type::FIXED_SIZE_BINARY) return Unwrap(array->View(meaning));
  arrow::MonthDayNanoIntervalBuilder intervals;
  for (const auto bytes : static_cast<const arrow::FixedSizeBinaryArray&>(*array)) {
    std::array<int32_t, 3> parts{};
    if (bytes) std::memcpy(parts.data(), bytes->data(), sizeof parts);
    const auto [months, days, milliseconds] = parts;
    const int64_t nanoseconds = int64_t{static_cast<uint32_t>(milliseconds)} * 1'000'000;
    Check(bytes ? intervals.Append({months, days, nanoseconds}) : intervals.AppendNull());
  }
  return Unwrap(intervals.Finish());
}

/// An open file, which its slices share.
struct ParquetFile {
  std::string place;
  std::string damaged;
  Reading& reading;
  std::shared_ptr<arrow::io::RandomAccessFile> input;
  std::shared_ptr<parquet::FileMetaData> metadata;
  const ReadPlan* plan = nullptr;
  std::vector<int> leaves;
  std::vector<std::shared_ptr<arrow::DataType>> meanings;  // Of the wanted columns.

  /// Runs `work`, and says which file the library's exceptions are about.
  template <typename Work>
  auto Guarded(Work work) const {
    try {
      return work();
    } catch (const parquet::ParquetException& error) {
      throw Error(fmt::format("{}: {}", damaged, error.what()));
    }
  }

  /// Where the wanted columns of these row groups lie.
  [[nodiscard]] std::vector<storage::Extent> Extents(const std::vector<int>& groups) const {
    std::vector<storage::Extent> extents;
    for (const int number : groups) {
      const auto group = metadata->RowGroup(number);
      for (const int leaf : leaves) {
        const auto chunk = group->ColumnChunk(leaf);
        const int64_t dictionary =
            chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
        const int64_t data = chunk->data_page_offset();
        extents.push_back(
            {dictionary > 0 ? std::min(dictionary, data) : data, chunk->total_compressed_size()});
      }
    }
    return extents;
  }

  /// For reading `groups`, or with none the footer.
  [[nodiscard]] std::unique_ptr<parquet::ParquetFileReader> OpenPages(
      const std::vector<int>& groups = {}) const {
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();  // So that memory does not grow with the row group.
    properties.set_buffer_size(kReadBytes);
    properties.set_page_checksum_verification(true);
    return Guarded([&] {
      return parquet::ParquetFileReader::Open(storage::Prefetch(input, Extents(groups)), properties,
                                              metadata);
    });
  }

  [[nodiscard]] std::unique_ptr<parquet::arrow::FileReader> OpenArrays(
      std::unique_ptr<parquet::ParquetFileReader> pages, arrow::TimeUnit::type int96_unit) const {
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_pre_buffer(false);
    properties.set_batch_size(kFirstBatchRows);
    properties.set_arrow_extensions_enabled(true);
    properties.set_coerce_int96_timestamp_unit(int96_unit);
    return Unwrap(parquet::arrow::FileReader::Make(arrow::default_memory_pool(), std::move(pages),
                                                   properties),
                  damaged);
  }

  /// Checks a batch that Rows gave, and passes it on.
  void HandOver(const Batch& batch, const BatchHandler& handle) const {
    HandOverChecked(batch, *plan, reading, handle);
  }
};

/// The rows of some neighbouring row groups, the first of which has the number `first`.
class Rows {
 public:
  Rows(std::shared_ptr<const ParquetFile> file, const std::vector<int>& groups, int64_t first)
      : file_(std::move(file)),
        pages_(file_->OpenPages(groups)),
        int96_(file_->Guarded(
            [&] { return Int96Survey(*pages_, groups, file_->leaves, file_->place); })),
        reader_(file_->OpenArrays(std::move(pages_), int96_.unit())),
        batches_(Unwrap(reader_->GetRecordBatchReader(groups, file_->leaves), file_->damaged)),
        is_legacy_(HasLegacyCalendar(*file_->metadata)),
        next_(first),
        end_(first) {
    for (const int group : groups) end_ += file_->metadata->RowGroup(group)->num_rows();
  }

  [[nodiscard]] int64_t left() const { return end_ - next_; }

  std::optional<Batch> Next() {
    const std::string& place = file_->place;
    const std::string& damaged = file_->damaged;
    const auto next = file_->Guarded([&] { return Unwrap(batches_->Next(), damaged); });
    if (!next && left() == 0) return std::nullopt;
    if (!next) throw Error(damaged + ": it does not have the rows that its footer counts");
    Check(next->Validate(), damaged);
    Batch batch{.rows = next->num_rows(), .origin = {place, "row", next_}};
    for (int i = 0; i < next->num_columns(); ++i) {
      const auto array = Interpret(MakePlain(next->column(i), place), file_->meanings[i]);
      batch.columns.push_back(int96_.Correct(array));
      if (is_legacy_ && HasAncientTimes(*batch.columns.back())) {
        throw Error(fmt::format("{}, column {}: it has old dates in Spark's legacy calendar", place,
                                Excerpt(next->column_name(i))),
                    "have Spark write it again with the datetimeRebaseModeInWrite and "
                    "int96RebaseModeInWrite settings at CORRECTED");
      }
    }
    next_ += batch.rows;
    // Encodings hide how large rows are, so each batch is sized by the one before.
    const int64_t fitting = kBatchBytes * batch.rows / (batch.bytes() + 1);
    reader_->set_batch_size(
        std::clamp<int64_t>(std::min(fitting, batch.rows * 16), 1, kMaxBatchRows));
    return batch;
  }

 private:
  std::shared_ptr<const ParquetFile> file_;
  std::unique_ptr<parquet::ParquetFileReader> pages_;
  Int96Survey int96_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  bool is_legacy_;
  int64_t next_;
  int64_t end_;
};

class ParquetReader final : public FileReader {
 public:
  ParquetReader(const InputFile& file, Reading& reading)
      : file_(std::make_shared<ParquetFile>(
            file.entry.label(), file.entry.label() + " is damaged or not a Parquet file", reading,
            storage::OpenSeekable(file.entry, reading.job.stop_token()))) {
    auto pages = file_->OpenPages();
    file_->metadata = pages->metadata();
    reader_ = file_->OpenArrays(std::move(pages), arrow::TimeUnit::MICRO);
    Check(reader_->GetSchema(&schema_), file_->damaged);
    for (int i = 0; i < schema_->num_fields(); ++i) {
      const auto meaning = Meaning(i);
      if (meaning) schema_ = Unwrap(schema_->SetField(i, schema_->field(i)->WithType(meaning)));
    }
  }

  Table Describe() override {
    Table table = DescribeSchema(*schema_, file_->place);
    // The file's own size says little, as a million rows may take a few bytes.
    table.weight = file_->metadata->num_rows() * (32 + 16 * std::ssize(table.columns));
    return table;
  }
  std::optional<Table> DescribeWhole() override {
    return DescribePartitioned(*schema_, file_->place);
  }

  void Start(const ReadPlan& plan) override {
    file_->plan = &plan;
    for (const size_t position : plan.Locate(schema_->field_names(), file_->place)) {
      AddLeaves(reader_->manifest().schema_fields[position], file_->leaves);
      file_->meanings.push_back(Meaning(position));
    }
    const size_t groups = file_->metadata->num_row_groups();
    may_match_ = plan.pruner ? plan.pruner(groups, std::bind_front(&ParquetReader::Bounds, this))
                             : std::vector(groups, true);
  }

  std::optional<Slice> NextSlice() override {
    if (shared_) return NextShare(*shared_);
    return file_->Guarded([&]() -> std::optional<Slice> {
      std::vector<int> groups;
      int64_t first = row_;
      int64_t weight = 0;
      int64_t bytes = 0;
      for (; next_ < std::ssize(may_match_); ++next_) {
        const auto group = file_->metadata->RowGroup(next_);
        // Encoded, a million rows may take a few bytes.
        const int64_t size =
            std::max(group->total_byte_size(), 4 * group->num_rows() * std::ssize(file_->leaves));
        const bool is_full = bytes + size > file_->reading.job.limits().slice_bytes(sliced_);
        if (!groups.empty() && (is_full || !may_match_[next_])) break;
        for (int i = 0; i < group->num_columns(); ++i) {
          weight += group->ColumnChunk(i)->total_compressed_size();
        }
        row_ += group->num_rows();
        if (may_match_[next_]) {
          groups.push_back(next_);
          bytes += size;
        } else {
          first = row_;
        }
      }
      if (groups.empty()) return std::nullopt;
      sliced_ += bytes;
      if (SharesOut(bytes)) {
        shared_weight_ = weight;
        return NextShare(shared_.emplace(file_, groups, first));
      }
      return Slice{weight, [file = file_, groups, first](const BatchHandler& handle) {
                     for (Rows rows(file, groups, first); const auto batch = rows.Next();) {
                       file->HandOver(*batch, handle);
                     }
                   }};
    });
  }

 private:
  /// With fewer row groups than threads, they are decoded here and their rows are shared out;
  /// unless the pages of so many columns leave no memory for that.
  [[nodiscard]] bool SharesOut(int64_t bytes) const {
    constexpr size_t kMostColumns = 256;
    const Limits& limits = file_->reading.job.limits();
    return std::cmp_less(may_match_.size() * file_->plan->files, limits.jobs) &&
           bytes > limits.slice_bytes() && file_->leaves.size() <= kMostColumns;
  }

  Slice NextShare(Rows& rows) {
    std::vector<Batch> batches;
    int64_t weight = 0;
    for (int64_t bytes = 0; bytes < file_->reading.job.limits().slice_bytes();) {
      const int64_t left = std::max<int64_t>(rows.left(), 1);
      auto batch = rows.Next();
      if (!batch) {
        shared_.reset();
        break;
      }
      weight += (shared_weight_ - weight) * batch->rows / left;
      bytes += batch->bytes();
      batches.push_back(std::move(*batch));
    }
    shared_weight_ -= weight;
    return Slice{weight, [file = file_, batches = std::move(batches)](const BatchHandler& handle) {
                   for (const Batch& batch : batches) file->HandOver(batch, handle);
                 }};
  }

  /// The type of a column that the library would leave as bytes; otherwise null.
  [[nodiscard]] std::shared_ptr<arrow::DataType> Meaning(size_t position) const {
    const parquet::arrow::SchemaField& field = reader_->manifest().schema_fields[position];
    if (!field.is_leaf()) return nullptr;
    const auto& type = *file_->metadata->schema()->Column(field.column_index)->logical_type();
    if (type.is_interval()) return arrow::month_day_nano_interval();
    return type.is_enum() ? arrow::utf8() : nullptr;
  }

  [[nodiscard]] Range Bounds(size_t group, const std::string& column) const {
    const int position = schema_->GetFieldIndex(column);
    if (position < 0 || !reader_->manifest().schema_fields[position].is_leaf()) return {};
    const parquet::arrow::SchemaField& field = reader_->manifest().schema_fields[position];
    const auto statistics = file_->Guarded([&] {
      return file_->metadata->RowGroup(static_cast<int>(group))
          ->ColumnChunk(field.column_index)
          ->statistics();
    });
    std::shared_ptr<arrow::Scalar> min;
    std::shared_ptr<arrow::Scalar> max;
    if (!statistics || !statistics->HasMinMax() ||
        !parquet::arrow::StatisticsAsScalars(*statistics, &min, &max).ok() ||
        min->type->id() != field.field->type()->id()) {
      return {};
    }
    return {BoundAsText(*min), BoundAsText(*max)};
  }

  std::shared_ptr<ParquetFile> file_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<bool> may_match_;
  std::optional<Rows> shared_;
  int64_t shared_weight_ = 0;
  int64_t sliced_ = 0;
  int next_ = 0;
  int64_t row_ = 1;
};

}  // namespace

std::unique_ptr<FileReader> OpenParquet(const InputFile& file, Reading& reading) {
  return std::make_unique<ParquetReader>(file, reading);
}

}  // namespace caravan::files
