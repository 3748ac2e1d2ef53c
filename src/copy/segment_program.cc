#include "copy/segment_program.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "copy/casts.h"
#include "copy/segment_jobs.h"
#include "core/pump.h"
#include "files/read/open.h"
#include "files/write/file_sink.h"
#include "files/write/target.h"
#include "pg/conformer.h"
#include "pg/copy_format.h"
#include "storage/drop_folder.h"
#include "storage/input.h"
#include "store/data_files.h"

namespace caravan::copy {
namespace {

constexpr const char* kShareIt =
    "--on-segments needs storage that every segment's host has at the same path, and that the "
    "server's user can enter";

/// COPY text from standard input, as one slice.
class InputSource final : public Source {
 public:
  InputSource(const WriteJob& work, Job& job) : work_(work), job_(job) {}

  [[nodiscard]] const Table& table() const override { return work_.table; }
  [[nodiscard]] std::string label() const override { return work_.label; }
  [[nodiscard]] int64_t weight() const override { return 0; }

  std::optional<Slice> NextSlice() override {
    if (std::exchange(taken_, true)) return std::nullopt;
    return Slice{0, std::bind_front(&InputSource::Read, this)};
  }

 private:
  void Read(const BatchHandler& handle) const {
    const auto input = storage::OpenStream(storage::Inspect("-"), job_.stop_token());
    pg::CopyDecoder decoder(pg::TypesOf(table().columns), pg::CopyFormat::kText);
    std::string text;
    for (size_t got = 1; got > 0;) {
      const size_t kept = text.size();  // The start of a row.
      text.resize(kept + kBatchBytes);
      got = 0;
      // A pipe gives a little at a time.
      for (int64_t more = 1; more > 0 && got < kBatchBytes; got += more) {
        more = Unwrap(input->Read(kBatchBytes - static_cast<int64_t>(got), &text[kept + got]));
      }
      text.resize(kept + got);
      const size_t last = std::string_view(text).substr(kept).rfind('\n');
      if (last == std::string_view::npos) continue;
      Batch batch = decoder.Decode({text.data(), kept + last + 1});
      batch.origin.place = label();
      handle(batch);
      text.erase(0, kept + last + 1);
    }
    if (!text.empty()) throw Error(fmt::format("the last row of {} was cut short", label()));
  }

  const WriteJob& work_;
  Job& job_;
  bool taken_ = false;
};

/// One segment's slices of a source. All see the same slices, and deal them out alike.
class ShareSource final : public Source {
 public:
  ShareSource(std::shared_ptr<Source> whole, int segment, int segments)
      : whole_(std::move(whole)), segment_(segment), dealt_(segments) {}

  [[nodiscard]] const Table& table() const override { return whole_->table(); }
  [[nodiscard]] std::string label() const override { return whole_->label(); }
  [[nodiscard]] int64_t weight() const override { return 0; }
  int64_t Finish() override { return whole_->Finish(); }

  std::optional<Slice> NextSlice() override {
    while (std::optional<Slice> slice = whole_->NextSlice()) {
      const auto lightest = std::ranges::min_element(dealt_);
      *lightest += slice->weight;
      if (lightest - dealt_.begin() == segment_) return slice;
    }
    return std::nullopt;
  }

 private:
  std::shared_ptr<Source> whole_;
  int segment_;
  std::vector<int64_t> dealt_;  // The weight that each segment has so far.
};

/// COPY text to standard output.
class OutputSink final : public Sink {
 public:
  OutputSink(const ReadJob& work, Job& job)
      : work_(work),
        conformer_(work.columns, pg::Conformer::Goal::kBaseType, job, work.hint),
        encoder_(pg::TypesOf(work.columns)),
        stream_(storage::PassThrough("-", job.stop_token())),
        output_(stream_->Create("")) {}

  [[nodiscard]] std::string label() const override { return "the server"; }
  std::unique_ptr<Writer> OpenWriter() override { return std::make_unique<OnlyWriter>(*this); }

  Staged Finish() override {
    output_->Close();
    return {.rows = rows_};
  }

 private:
  class OnlyWriter final : public Writer {
   public:
    explicit OnlyWriter(OutputSink& sink) : sink_(sink) {}
    void Write(const Batch& batch) override { sink_.Write(batch); }

   private:
    OutputSink& sink_;
  };

  void Write(const Batch& batch) {
    Batch loaded{.rows = batch.rows, .origin = batch.origin};
    for (const size_t source : work_.sources) loaded.columns.push_back(batch.columns.at(source));
    loaded = conformer_.Conform(loaded);
    output_->Write(
        {std::make_shared<arrow::Buffer>(encoder_.Encode(loaded, pg::CopyFormat::kText))});
    rows_ += loaded.rows;
  }

  const ReadJob& work_;
  pg::Conformer conformer_;
  pg::CopyEncoder encoder_;
  std::unique_ptr<storage::Staging> stream_;
  std::unique_ptr<storage::Output> output_;
  int64_t rows_ = 0;
};

/// Runs this segment's first look at the storage, and explains its failure.
template <typename Look>
auto Reaching(int segment, Look look) {
  try {
    return look();
  } catch (const std::exception& error) {
    throw Error(fmt::format("segment {} does not share the storage: {}", segment, error.what()),
                kShareIt);
  }
}

WriteJob FetchJob(const std::string& folder, int segment) {
  WriteJob work;
  Unpack(Reaching(segment, [&] { return storage::ReadInstructions(folder); }), work);
  return work;
}

void Move(std::shared_ptr<Source> source, std::unique_ptr<Sink> sink, Job& job) {
  Transfer transfer{std::move(source), std::move(sink)};
  Pump({&transfer, 1}, job);
}

}  // namespace

void WriteOnSegment(const std::string& word, int segment) {
  const std::string folder = FromWord(word);
  const WriteJob work = FetchJob(folder, segment);
  Job job(work.limits);
  std::shared_ptr<Source> source = Casts(work.casts, /*into_database=*/false)
                                       .Apply(std::make_unique<InputSource>(work, job), job);

  const files::Target target = files::ChooseTarget(
      folder, storage::Shape::kFolder,
      {.kind = files::FileKind{files::Format::kParquet}, .compression = work.compression});
  const auto staging = storage::DropInto(folder);
  files::FilePlan plan{
      .label = folder,
      .encoding = files::MakeEncoding(source->table(), target),
      .staging = staging.get(),
      .name = [segment](int number) { return fmt::format("{:06}-{:06}", segment, number); },
      .file_size = work.file_size};
  Move(source, files::MakeFileSink(std::move(plan), source->table().columns, job), job);
}

void StoreOnSegment(const std::string& word, int segment) {
  const std::string path = FromWord(word);
  const WriteJob work = FetchJob(path, segment);
  Job job(work.limits);
  umask(S_IWGRP | S_IWOTH);  // The server's own would keep the files from the backup's user.
  const auto folder = storage::OpenDiskFolder(path);
  std::vector<store::File> files;
  const auto new_path = [segment, number = 0]() mutable {
    return fmt::format("{:06}-{:06}", segment, number++);
  };
  Move(std::make_unique<InputSource>(work, job),
       store::OpenFileSink(*folder, new_path, work.table, files, job), job);
  folder->Flush();
  const auto list = storage::DropInto(path)->Create(fmt::format("{:06}{}", segment, kListEnding));
  list->Write({arrow::Buffer::FromString(Pack(files))});
  list->Close();
}

void ReadOnSegment(const std::string& word, int segment, int segments) {
  ReadJob work;
  Unpack(FromWord(word), work);
  Job job(work.limits);
  files::ReadOptions options{.selection = {.columns = work.selected}};
  if (work.any_name) options.kind = files::FileKind{files::Format::kParquet};
  std::shared_ptr<Source> source = Reaching(segment, [&] {
    if (!work.folder.empty()) std::filesystem::current_path(work.folder);
    if (Fingerprint(files::ListFiles(work.path, options.kind, job)) != work.fingerprint) {
      throw Error(fmt::format("it sees other files at {}, or they have just changed", work.path));
    }
    return files::OpenSource({.path = work.path}, options, job);
  });
  source = Casts(work.casts, /*into_database=*/true).Apply(std::move(source), job);
  Move(std::make_shared<ShareSource>(std::move(source), segment, segments),
       std::make_unique<OutputSink>(work, job), job);
}

}  // namespace caravan::copy
