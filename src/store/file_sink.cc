#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/type.h>

#include <algorithm>
#include <mutex>

#include "files/arrow_schema.h"
#include "files/write/parquet.h"
#include "pg/conformer.h"
#include "pg/render.h"
#include "store/checksum.h"
#include "store/data_files.h"

namespace caravan::store {
namespace {

constexpr int64_t kFileBytes = 128 << 20;
/// Row groups are what a restore shares out among its threads.
constexpr int64_t kRowGroupBytes = 12 << 20;
constexpr int64_t kColumnChunkBytes = 64 << 10;

bool IsText(const arrow::Array& array) { return array.type_id() == arrow::Type::STRING; }

/// The values as text, each in the one spelling that its typed form would give.
std::shared_ptr<arrow::Array> Spell(const arrow::Array& array, const pg::Type& type) {
  pg::Cells given;
  pg::ToText(array, given);
  if (!IsText(array)) return pg::TextArray(given.span());
  const std::vector<int64_t> misfits = type.FromText(given.span()).misfits;
  std::vector<pg::Cell> others(given.span().begin(), given.span().end());
  for (const int64_t row : misfits) others[row] = pg::kNull;
  const auto typed = type.FromText(others).array;
  pg::Cells spelled;
  pg::ToText(*typed, spelled);
  for (const int64_t row : misfits) spelled.Set(row, given[row]);
  return pg::TextArray(spelled.span());
}

/// One file in the making.
class OpenFile {
 public:
  OpenFile(storage::Folder& folder, std::string path, const Table& shape, int64_t memory)
      : encoding_(
            files::MakeParquetEncoding(files::ToArrowSchema(shape), {arrow::Compression::ZSTD, 1})),
        encoder_(encoding_->MakeEncoder(memory)),
        framer_(encoding_->MakeFramer()),
        output_(folder.WriteOwn(path)),
        file_{std::move(path)},
        pending_(framer_->Begin()) {}

  void Add(const Batch& batch) {
    encoder_->Add(batch);
    has_rows_ = true;
    if (!encoder_->full()) return;
    Cut();
    Flush();
  }

  [[nodiscard]] bool full() const { return file_.bytes >= kFileBytes; }

  File Close() {
    if (has_rows_) Cut();
    Queue(framer_->End());
    Flush();
    output_->Close();
    file_.checksum = checksum_.hex();
    return file_;
  }

 private:
  void Cut() {
    const files::Piece piece = encoder_->Cut();
    has_rows_ = false;
    file_.rows += piece.rows;
    ++file_.groups;
    Queue(framer_->Add(piece));
  }

  void Queue(const arrow::BufferVector& buffers) {
    pending_.insert(pending_.end(), buffers.begin(), buffers.end());
  }

  void Flush() {
    for (const auto& buffer : pending_) {
      checksum_.Add(std::string_view(*buffer));
      file_.bytes += buffer->size();
    }
    output_->Write(std::exchange(pending_, {}));
  }

  std::unique_ptr<files::Encoding> encoding_;
  std::unique_ptr<files::Encoder> encoder_;
  std::unique_ptr<files::Framer> framer_;
  std::unique_ptr<storage::Output> output_;
  File file_;
  arrow::BufferVector pending_;
  Checksum checksum_;
  bool has_rows_ = false;
};

class FileSink final : public Sink {
 public:
  FileSink(storage::Folder& folder, std::function<std::string()> new_path, Table rows,
           std::vector<File>& files, Job& job)
      : folder_(folder),
        new_path_(std::move(new_path)),
        rows_{.name = rows.name, .columns = std::move(rows.columns)},
        files_(files),
        job_(job) {
    for (Column& column : rows_.columns) {
      column.not_null = false;
      column.comment.clear();
    }
  }

  [[nodiscard]] std::string label() const override { return folder_.label(); }
  std::unique_ptr<Writer> OpenWriter() override { return std::make_unique<FileWriter>(*this); }
  Staged Finish() override { return staged_; }

 private:
  /// Has files of its own, so that threads never wait for each other.
  class FileWriter final : public Writer {
   public:
    explicit FileWriter(FileSink& sink)
        : sink_(sink),
          shape_(sink.rows_),
          conformer_(shape_.columns, pg::Conformer::Goal::kBaseType, sink.job_) {
      for (Column& column : shape_.columns) {
        column.arrow_type = types_.emplace_back(column.base_type).arrow_type();
      }
    }

    void Write(const Batch& given) override {
      Batch batch = conformer_.Conform(given);
      if (batch.rows == 0) return;
      for (size_t i = 0; i < types_.size(); ++i) Fit(i, batch.columns[i]);
      if (!file_) {
        const int64_t wanted = std::max(kRowGroupBytes, std::ssize(types_) * kColumnChunkBytes);
        file_.emplace(sink_.folder_, sink_.new_path_(), shape_,
                      std::min(wanted, sink_.job_.limits().worker_bytes() / 3));
      }
      file_->Add(batch);
      if (file_->full()) Close();
    }

    void Close() override {
      if (!file_) return;
      sink_.Add(file_->Close());
      file_.reset();
    }

   private:
    /// From the first value that its Arrow type cannot hold, a column is text, in a new file.
    void Fit(size_t place, std::shared_ptr<arrow::Array>& array) {
      if (types_[place].arrow_type()->id() == arrow::Type::STRING) return;
      auto& stored = shape_.columns[place].arrow_type;
      if (IsText(*array) && stored->id() != arrow::Type::STRING) {
        Close();
        stored = arrow::utf8();
      }
      if (stored->id() == arrow::Type::STRING) array = Spell(*array, types_[place]);
    }

    FileSink& sink_;
    Table shape_;
    std::vector<pg::Type> types_;
    pg::Conformer conformer_;
    std::optional<OpenFile> file_;
  };

  void Add(File file) {
    const std::scoped_lock lock(mutex_);
    staged_.rows += file.rows;
    staged_.bytes += file.bytes;
    files_.push_back(std::move(file));
  }

  storage::Folder& folder_;
  std::function<std::string()> new_path_;
  Table rows_;
  std::vector<File>& files_;
  Job& job_;
  std::mutex mutex_;
  Staged staged_;
};

}  // namespace

std::unique_ptr<Sink> OpenFileSink(storage::Folder& folder, std::function<std::string()> new_path,
                                   Table rows, std::vector<File>& files, Job& job) {
  return std::make_unique<FileSink>(folder, std::move(new_path), std::move(rows), files, job);
}

}  // namespace caravan::store
