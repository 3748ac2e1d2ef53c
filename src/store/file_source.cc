#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <mutex>

#include "store/checksum.h"
#include "store/data_files.h"
#include "store/layout.h"

namespace caravan::store {
namespace {

constexpr int64_t kFirstBatchRows = 16;
constexpr int64_t kMaxBatchRows = 16 << 10;

/// A file that the first of its slices to be read fetches for them all.
class SharedFile {
 public:
  SharedFile(storage::Folder& folder, File file) : folder_(folder), file_(std::move(file)) {}

  void ReadGroup(int group, const Table& rows, Job& job, const BatchHandler& handle) {
    const std::string place = Locate(folder_, file_.path);
    const auto reader = Open(place);
    // Each column, an array's too, is one leaf.
    std::vector<int> leaves;
    std::shared_ptr<arrow::Schema> schema;
    Check(reader->GetSchema(&schema), place);
    for (const Column& column : rows.columns) {
      if (leaves.emplace_back(schema->GetFieldIndex(column.name)) >= 0) continue;
      throw Damage(fmt::format("{} has no column {}", place, Excerpt(column.name)));
    }
    const auto batches = Unwrap(reader->GetRecordBatchReader({group}, leaves), place);
    while (const auto next = Unwrap(batches->Next(), place)) {
      job.ThrowIfCancelled();
      const Batch batch{
          .rows = next->num_rows(), .columns = next->columns(), .origin = {rows.name.label()}};
      // Encodings hide how large rows are, so each batch is sized by the one before.
      const int64_t fitting = kBatchBytes * batch.rows / (batch.bytes() + 1);
      reader->set_batch_size(
          std::clamp<int64_t>(std::min(fitting, batch.rows * 16), 1, kMaxBatchRows));
      handle(batch);
    }
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> Open(const std::string& place) {
    const std::scoped_lock lock(mutex_);
    if (!input_) input_ = FetchChecked(folder_, file_);
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();  // So that memory does not grow with the row group.
    auto pages = parquet::ParquetFileReader::Open(input_, properties, metadata_);
    metadata_ = pages->metadata();
    if (metadata_->num_rows() != file_.rows || metadata_->num_row_groups() != file_.groups) {
      throw Damage(fmt::format("{} has {} rows, but the log counts {}", place,
                               metadata_->num_rows(), file_.rows));
    }
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);
    arrays.set_batch_size(kFirstBatchRows);
    return Unwrap(
        parquet::arrow::FileReader::Make(arrow::default_memory_pool(), std::move(pages), arrays),
        place);
  }

  storage::Folder& folder_;
  File file_;
  std::mutex mutex_;
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
};

class FileSource final : public Source {
 public:
  FileSource(storage::Folder& folder, Table rows, std::vector<File> files, Job& job)
      : folder_(folder), rows_(std::move(rows)), files_(std::move(files)), job_(job) {
    rows_.weight = 0;
    for (const File& file : files_) rows_.weight += WeightOf(file);
  }

  [[nodiscard]] const Table& table() const override { return rows_; }
  [[nodiscard]] std::string label() const override { return rows_.name.label(); }
  [[nodiscard]] int64_t weight() const override { return rows_.weight; }

  std::optional<Slice> NextSlice() override {
    if (next_ == files_.size()) return std::nullopt;
    const File& file = files_[next_];
    if (group_ == 0) current_ = std::make_shared<SharedFile>(folder_, file);
    Slice slice{WeightOf(file) / std::max(file.groups, 1),
                [this, shared = current_, group = group_](const BatchHandler& handle) {
                  shared->ReadGroup(group, rows_, job_, handle);
                }};
    if (++group_ >= file.groups) {
      group_ = 0;
      ++next_;
      current_.reset();
    }
    return slice;
  }

 private:
  /// Roughly its bytes in a table. The file's own size says little, as a million rows may take few.
  [[nodiscard]] int64_t WeightOf(const File& file) const {
    return std::max(file.rows * (32 + 8 * std::ssize(rows_.columns)), 2 * file.bytes);
  }

  storage::Folder& folder_;
  Table rows_;
  std::vector<File> files_;
  Job& job_;
  size_t next_ = 0;
  int group_ = 0;
  std::shared_ptr<SharedFile> current_;
};

/// A small remote file takes one request, with none to ask for its size.
std::shared_ptr<arrow::io::RandomAccessFile> Fetch(storage::Folder& folder, const File& file) {
  constexpr int64_t kSmallBytes = 256 << 10;
  if (!folder.is_remote() || file.bytes > kSmallBytes) return folder.Fetch(file.path);
  auto bytes = folder.Read(file.path);
  if (!bytes) return nullptr;
  return std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(*bytes)));
}

}  // namespace

std::unique_ptr<Source> OpenFileSource(storage::Folder& folder, Table rows, std::vector<File> files,
                                       Job& job) {
  return std::make_unique<FileSource>(folder, std::move(rows), std::move(files), job);
}

void RequireSize(const storage::Folder& folder, const File& file, std::optional<int64_t> size) {
  if (size == file.bytes) return;
  const std::string place = Locate(folder, file.path);
  throw Damage(size
                   ? fmt::format("{} is damaged: it has {} bytes, not {}", place, *size, file.bytes)
                   : place + " is missing");
}

std::shared_ptr<arrow::io::RandomAccessFile> FetchChecked(storage::Folder& folder,
                                                          const File& file) {
  const std::string place = Locate(folder, file.path);
  auto input = Fetch(folder, file);
  RequireSize(folder, file, input ? std::optional(Unwrap(input->GetSize(), place)) : std::nullopt);
  Checksum checksum;
  std::string block(std::min(file.bytes, kBatchBytes / 2), '\0');
  for (int64_t at = 0; at < file.bytes; at += std::ssize(block)) {
    const int64_t got = Unwrap(
        input->ReadAt(at, std::min(std::ssize(block), file.bytes - at), block.data()), place);
    checksum.Add({block.data(), static_cast<size_t>(got)});
  }
  if (checksum.hex() != file.checksum) throw Damage(place + " is damaged: its checksum is wrong");
  return input;
}

}  // namespace caravan::store
