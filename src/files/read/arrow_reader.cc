#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/io/buffered.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "files/read/file_reader.h"
#include "files/read/typed_arrays.h"

namespace caravan::files {
namespace {

constexpr std::string_view kFileMagic = "ARROW1";
constexpr int64_t kMaxBatchRows = 16 << 10;  // A dictionary hides how large the rows are.

/// Reads both of Arrow's IPC formats: the file, and the stream.
class ArrowReader final : public FileReader {
 public:
  ArrowReader(const InputFile& file, Reading& reading)
      : place_(file.entry.label()),
        damaged_(place_ + " is damaged or not an Arrow file"),
        reading_(reading),
        size_(file.entry.size) {
    const auto stop = reading.job.stop_token();
    input_ = Unwrap(arrow::io::BufferedInputStream::Create(4096, arrow::default_memory_pool(),
                                                           storage::OpenStream(file.entry, stop)));
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    if (Unwrap(input_->Peek(kFileMagic.size()), damaged_) == kFileMagic) {
      const bool is_pipe = file.entry.shape == storage::Shape::kStream;
      file_ = Unwrap(
          arrow::ipc::RecordBatchFileReader::Open(
              is_pipe ? storage::Spool(*input_) : storage::OpenSeekable(file.entry, stop), options),
          damaged_);
    } else {
      // Arrow takes a stream that just stops for a whole one. That has a marker at its end.
      const auto unending = storage::StreamOf([this](char* out, int64_t size) {
        const int64_t got = Unwrap(input_->Read(size, out), damaged_);
        if (got == 0) throw Error(fmt::format("{} is cut short or not an Arrow file", place_));
        return got;
      });
      stream_ = Unwrap(arrow::ipc::RecordBatchStreamReader::Open(unending, options), damaged_);
    }
    schema_ = file_ ? file_->schema() : stream_->schema();
  }

  Table Describe() override { return DescribeSchema(*schema_, place_); }
  std::optional<Table> DescribeWhole() override { return DescribePartitioned(*schema_, place_); }

  void Start(const ReadPlan& plan) override {
    plan_ = &plan;
    positions_ = plan.Locate(schema_->field_names(), place_);
  }

  std::optional<Slice> NextSlice() override {
    std::vector<Batch> batches;
    for (int64_t bytes = 0; bytes < reading_.job.limits().slice_bytes();) {
      if (offset_ == current_.rows && !ReadNext()) break;
      const int64_t rows = std::min(current_.rows - offset_, rows_per_batch_);
      Batch batch{.rows = rows, .origin = {place_, "row", current_.origin.first + offset_}};
      for (const auto& array : current_.columns) {
        batch.columns.push_back(array->Slice(offset_, rows));
      }
      offset_ += rows;
      bytes += rows * row_bytes_ + 1024;
      batches.push_back(std::move(batch));
    }
    if (batches.empty()) return std::nullopt;
    const int64_t done =
        file_ ? size_ * next_ / file_->num_record_batches() : Unwrap(input_->Tell());
    return Slice{done - std::exchange(weighed_, done),
                 [batches = std::move(batches), &plan = *plan_,
                  &reading = reading_](const BatchHandler& handle) {
                   for (Batch batch : batches) {
                     for (auto& array : batch.columns) array = MakePlain(array, batch.origin.place);
                     if (batch.rows > 0) HandOverChecked(batch, plan, reading, handle);
                   }
                 }};
  }

 private:
  bool ReadNext() {
    if (ended_) return false;
    reading_.job.ThrowIfCancelled();
    current_ = {.origin = {.first = current_.origin.first + current_.rows}};
    offset_ = 0;
    std::shared_ptr<arrow::RecordBatch> next;
    if (stream_) {
      next = Unwrap(stream_->Next(), damaged_);
      if (!next && Unwrap(input_->Read(1), damaged_)->size() > 0) {
        throw Error(fmt::format("{} goes on after the end of its Arrow stream", place_));
      }
    } else if (next_ < file_->num_record_batches()) {
      next = Unwrap(file_->ReadRecordBatch(next_++), damaged_);
    }
    ended_ = next == nullptr;
    if (ended_) return false;
    Check(next->ValidateFull(), damaged_);
    current_.rows = next->num_rows();
    for (const size_t position : positions_) {
      current_.columns.push_back(next->column(static_cast<int>(position)));
    }
    row_bytes_ = arrow::util::TotalBufferSize(*next) / std::max<int64_t>(current_.rows, 1) + 1;
    rows_per_batch_ = std::clamp<int64_t>(kBatchBytes / row_bytes_, 1, kMaxBatchRows);
    return true;
  }

  std::string place_;
  std::string damaged_;
  Reading& reading_;
  int64_t size_;
  std::shared_ptr<arrow::io::InputStream> input_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;  // Either this or `stream_`.
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::shared_ptr<arrow::Schema> schema_;
  const ReadPlan* plan_ = nullptr;
  std::vector<size_t> positions_;

  int next_ = 0;
  bool ended_ = false;
  Batch current_;  // One record batch, of which `offset_` rows have been handed out.
  int64_t offset_ = 0;
  int64_t row_bytes_ = 1;
  int64_t rows_per_batch_ = 1;
  int64_t weighed_ = 0;
};

}  // namespace

std::unique_ptr<FileReader> OpenArrow(const InputFile& file, Reading& reading) {
  return std::make_unique<ArrowReader>(file, reading);
}

}  // namespace caravan::files
