#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/statistics.h>

#include <algorithm>
#include <numeric>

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

/// An open file, which its slices share.
struct ParquetFile {
  std::string place;
  std::string damaged;
  Reading& reading;
  std::shared_ptr<arrow::io::RandomAccessFile> input;
  std::shared_ptr<parquet::FileMetaData> metadata;
  const ReadPlan* plan = nullptr;
  std::vector<int> leaves;

  /// Runs `work`, and says which file the library's exceptions are about.
  template <typename Work>
  auto Guarded(Work work) const {
    try {
      return work();
    } catch (const parquet::ParquetException& error) {
      throw Error(fmt::format("{}: {}", damaged, error.what()));
    }
  }

  [[nodiscard]] std::unique_ptr<parquet::ParquetFileReader> OpenPages() const {
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();  // So that memory does not grow with the row group.
    properties.set_buffer_size(kReadBytes);
    properties.set_page_checksum_verification(true);
    return Guarded([&] { return parquet::ParquetFileReader::Open(input, properties, metadata); });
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

  /// Reads some neighbouring row groups, whose first row has that number.
  void Read(const std::vector<int>& groups, int64_t first, const BatchHandler& handle) const {
    auto pages = OpenPages();
    const auto int96 = Guarded([&] { return Int96Survey(*pages, groups, leaves, place); });
    const auto reader = OpenArrays(std::move(pages), int96.unit());
    const auto batches = Unwrap(reader->GetRecordBatchReader(groups, leaves), damaged);
    const bool is_legacy = HasLegacyCalendar(*metadata);
    int64_t end = first;
    for (const int group : groups) end += metadata->RowGroup(group)->num_rows();
    while (const auto next = Guarded([&] { return Unwrap(batches->Next(), damaged); })) {
      Check(next->Validate(), damaged);
      Batch batch{.rows = next->num_rows(), .origin = {place, "row", first}};
      for (const auto& array : next->columns()) {
        batch.columns.push_back(int96.Correct(MakePlain(array, place)));
        if (is_legacy && HasAncientTimes(*batch.columns.back())) {
          throw Error(
              fmt::format("{}, column {}: it has old dates in Spark's legacy calendar", place,
                          Excerpt(next->column_name(static_cast<int>(batch.columns.size() - 1)))),
              "have Spark write it again with the datetimeRebaseModeInWrite and "
              "int96RebaseModeInWrite settings at CORRECTED");
        }
      }
      first += batch.rows;
      // Encodings hide how large rows are, so each batch is sized by the one before.
      const int64_t fitting = kBatchBytes * batch.rows / (batch.bytes() + 1);
      reader->set_batch_size(
          std::clamp<int64_t>(std::min(fitting, batch.rows * 16), 1, kMaxBatchRows));
      HandOverChecked(batch, *plan, reading, handle);
    }
    if (first != end) throw Error(damaged + ": it does not have the rows that its footer counts");
  }
};

class ParquetReader final : public FileReader {
 public:
  ParquetReader(const InputFile& file, Reading& reading)
      : file_(std::make_shared<ParquetFile>(
            file.entry.label(), file.entry.label() + " is damaged or not a Parquet file", reading,
            OpenSeekable(file.entry, reading.job.stop_token()))) {
    auto pages = file_->OpenPages();
    file_->metadata = pages->metadata();
    reader_ = file_->OpenArrays(std::move(pages), arrow::TimeUnit::MICRO);
    Check(reader_->GetSchema(&schema_), file_->damaged);
  }

  Table Describe() override { return DescribeSchema(*schema_, file_->place); }
  std::optional<Table> DescribeWhole() override {
    return DescribePartitioned(*schema_, file_->place);
  }

  void Start(const ReadPlan& plan) override {
    file_->plan = &plan;
    for (const size_t position : plan.Locate(schema_->field_names(), file_->place)) {
      AddLeaves(reader_->manifest().schema_fields[position], file_->leaves);
    }
    const size_t groups = file_->metadata->num_row_groups();
    may_match_ = plan.pruner ? plan.pruner(groups, std::bind_front(&ParquetReader::Bounds, this))
                             : std::vector(groups, true);
  }

  std::optional<Slice> NextSlice() override {
    return file_->Guarded([&]() -> std::optional<Slice> {
      std::vector<int> groups;
      int64_t first = row_;
      int64_t weight = 0;
      int64_t bytes = 0;
      for (; next_ < std::ssize(may_match_); ++next_) {
        const auto group = file_->metadata->RowGroup(next_);
        const bool is_full =
            bytes + group->total_byte_size() > file_->reading.job.limits().slice_bytes();
        if (!groups.empty() && (is_full || !may_match_[next_])) break;
        for (int i = 0; i < group->num_columns(); ++i) {
          weight += group->ColumnChunk(i)->total_compressed_size();
        }
        row_ += group->num_rows();
        if (may_match_[next_]) {
          groups.push_back(next_);
          bytes += group->total_byte_size();
        } else {
          first = row_;
        }
      }
      if (groups.empty()) return std::nullopt;
      return Slice{weight, std::bind_front(&ParquetFile::Read, file_, groups, first)};
    });
  }

 private:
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
  int next_ = 0;
  int64_t row_ = 1;
};

}  // namespace

std::unique_ptr<FileReader> OpenParquet(const InputFile& file, Reading& reading) {
  return std::make_unique<ParquetReader>(file, reading);
}

}  // namespace caravan::files
