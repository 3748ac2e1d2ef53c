#include "files/write/file_sink.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "files/write/sequencer.h"

namespace caravan::files {
namespace {

/// A file ends within half a piece of the size that was asked for.
constexpr int64_t kPiecesPerFile = 4;

/// Writes pieces to a file, and goes on to the next when that is large enough.
class FileSeries {
 public:
  explicit FileSeries(const FilePlan& plan) : plan_(plan) {}

  void Open() {
    output_ = plan_.staging->Create(plan_.folder + plan_.name(files_++));
    framer_ = plan_.encoding->MakeFramer();
    piece_bytes_ = 0;
    Write(framer_->Begin());
  }

  void Add(const Piece& piece) {
    if (failure_) std::rethrow_exception(failure_);  // Other threads have yet to hear of it.
    try {
      const int64_t size = piece_bytes_ + piece.bytes / 2;
      if (plan_.file_size > 0 && piece_bytes_ > 0 && size > plan_.file_size) {
        Close();
        Open();
      }
      Write(framer_->Add(piece));
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    piece_bytes_ += piece.bytes;
    staged_.rows += piece.rows;
  }

  void Close() {
    Write(framer_->End());
    output_->Close();
    framer_.reset();
    output_.reset();
  }

  [[nodiscard]] Staged staged() const { return staged_; }

 private:
  void Write(const arrow::BufferVector& buffers) {
    output_->Write(buffers);
    for (const auto& buffer : buffers) staged_.bytes += buffer->size();
  }

  const FilePlan& plan_;
  std::unique_ptr<storage::Output> output_;
  std::unique_ptr<Framer> framer_;
  int files_ = 0;
  int64_t piece_bytes_ = 0;  // In the open file.
  Staged staged_;
  std::exception_ptr failure_;
};

class FileSink final : public Sink {
 public:
  FileSink(FilePlan plan, std::vector<Column> columns, Job& job)
      : plan_(std::move(plan)),
        columns_(std::move(columns)),
        job_(job),
        files_(plan_),
        sequencer_([this](const Piece& piece) { files_.Add(piece); }, job.stop_token()) {}

  [[nodiscard]] std::string label() const override { return plan_.label; }
  void Start() override { files_.Open(); }
  std::unique_ptr<Writer> OpenWriter() override;

  Staged Finish() override {
    files_.Close();
    Staged staged = files_.staged();
    staged.rejected = rejected_;
    return staged;
  }

 private:
  class FileWriter;

  FilePlan plan_;
  std::vector<Column> columns_;
  Job& job_;
  FileSeries files_;
  Sequencer sequencer_;
  std::atomic<int64_t> rejected_ = 0;
};

class FileSink::FileWriter final : public Writer {
 public:
  explicit FileWriter(FileSink& sink)
      : sink_(sink),
        takes_turns_(sink.plan_.keep_order && sink.job_.limits().jobs > 1),
        piece_size_(static_cast<double>(sink.plan_.file_size) / kPiecesPerFile) {
    const Encoding& encoding = *sink.plan_.encoding;
    const int64_t share = sink.job_.limits().worker_bytes() / 3;
    encoder_ = encoding.MakeEncoder(share);
    sink.sequencer_.AddRoom(share);
    if (const auto goal = encoding.goal(); goal && !sink.columns_.empty()) {
      conformer_.emplace(sink.columns_, *goal, sink.job_);
    }
  }

  /// Where order does not matter, all pieces count as those of one endless slice.
  void BeginSlice(int64_t number) override { slice_ = takes_turns_ ? number : 0; }

  void Write(const Batch& batch) override {
    const Batch fit = conformer_ ? conformer_->Conform(batch) : batch;
    if (fit.rows == 0) return;
    piece_size_ > 0 ? AddInSteps(fit) : Add(fit);
  }

  void EndSlice() override {
    if (!takes_turns_) return;
    Cut();
    sink_.sequencer_.End(slice_);
  }

  void Close() override {
    Cut();
    if (conformer_) sink_.rejected_ += conformer_->rejected();
  }

 private:
  void Add(const Batch& batch) {
    encoder_->Add(batch);
    has_rows_ = true;
    if (encoder_->full()) Cut();
  }

  /// Cuts pieces of about `piece_size_`, judging by how well the last one was compressed.
  void AddInSteps(const Batch& batch) {
    const double row_bytes =
        static_cast<double>(std::max(batch.bytes(), batch.rows)) / static_cast<double>(batch.rows);
    for (int64_t done = 0; done < batch.rows;) {
      const double wanted = (piece_size_ / ratio_ - raw_bytes_) / row_bytes + 1;
      const auto rest = static_cast<double>(batch.rows - done);
      Batch step{.rows = static_cast<int64_t>(std::clamp(wanted, 1.0, rest))};
      for (const auto& array : batch.columns) step.columns.push_back(array->Slice(done, step.rows));
      done += step.rows;
      raw_bytes_ += row_bytes * static_cast<double>(step.rows);
      Add(step);
      if (raw_bytes_ * ratio_ >= piece_size_) Cut();
    }
  }

  void Cut() {
    if (!std::exchange(has_rows_, false)) return;
    Piece piece = encoder_->Cut();
    if (raw_bytes_ > 0) ratio_ = static_cast<double>(piece.bytes) / std::exchange(raw_bytes_, 0);
    sink_.sequencer_.Put(slice_, std::move(piece));
  }

  FileSink& sink_;
  bool takes_turns_;
  double piece_size_;  // 0 if there is no limit.
  std::optional<pg::Conformer> conformer_;
  std::unique_ptr<Encoder> encoder_;
  int64_t slice_ = 0;
  bool has_rows_ = false;
  double raw_bytes_ = 0;
  double ratio_ = 1;
};

std::unique_ptr<Writer> FileSink::OpenWriter() { return std::make_unique<FileWriter>(*this); }

}  // namespace

std::unique_ptr<Sink> MakeFileSink(FilePlan plan, std::vector<Column> columns, Job& job) {
  return std::make_unique<FileSink>(std::move(plan), std::move(columns), job);
}

}  // namespace caravan::files
