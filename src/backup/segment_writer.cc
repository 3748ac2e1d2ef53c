#include "backup/segment_writer.h"

#include <fmt/format.h>
#include <unistd.h>

#include "copy/segment_jobs.h"
#include "storage/drop_folder.h"
#include "storage/posix.h"

namespace caravan::backup {

namespace fs = std::filesystem;

class SegmentWriter::FileSink final : public Sink {
 public:
  FileSink(SegmentWriter& owner, store::Author& author, std::vector<store::File>& files)
      : owner_(owner), author_(author), files_(files) {}

  [[nodiscard]] std::string label() const override { return owner_.store_; }
  void Start() override { owner_.sink_ = this; }
  std::unique_ptr<Writer> OpenWriter() override {
    throw Error(fmt::format("only the segments can write to {}", label()));
  }
  Staged Finish() override { return staged_; }

  /// Moves the file from the drop folder into the store, durably.
  void Adopt(const fs::path& drop, store::File file) {
    const fs::path from = drop / fs::path(file.path).filename();
    const auto written = storage::Descriptor::Open(from, O_RDONLY);
    if (!written || fsync(written.number()) != 0) storage::Fail("read", from);
    if (std::cmp_not_equal(fs::file_size(from), file.bytes)) {
      throw Error(fmt::format("{} is not as long as its segment says", from.string()));
    }
    file.path = author_.NewPath();
    const fs::path to = fs::path(owner_.store_) / file.path;
    storage::MakeFolders(to.parent_path());
    fs::rename(from, to);
    storage::SyncFolder(to.parent_path());
    staged_.rows += file.rows;
    staged_.bytes += file.bytes;
    files_.push_back(std::move(file));
  }

 private:
  SegmentWriter& owner_;
  store::Author& author_;
  std::vector<store::File>& files_;
  Staged staged_;
};

SegmentWriter::SegmentWriter(Request& request, Job& job)
    : store_(fs::absolute(request.store)), job_(job), runner_(request.segment_program, job) {
  if (storage::IsRemote(request.store)) {
    copy::SegmentRunner::Refuse("needs a store on a file system that the segments' hosts share");
  }
  request.access.on_segments = this;
}

std::unique_ptr<Sink> SegmentWriter::OpenSink(store::Author& author,
                                              std::vector<store::File>& files) {
  return std::make_unique<FileSink>(*this, author, files);
}

void SegmentWriter::Move(std::span<Transfer> transfers) {
  for (const Transfer& transfer : transfers) job_.progress().total += transfer.source->weight();
  for (Transfer& transfer : transfers) {
    transfer.sink->Start();
    try {
      transfer.source->Finish();
    } catch (const Unreadable& error) {
      transfer.failure = error;
    }
    transfer.staged = transfer.sink->Finish();
    job_.progress().rows += transfer.staged.rows;
    job_.progress().done += transfer.source->weight();
  }
}

void SegmentWriter::Export(const Table& rows, const warehouse::Segments& segments) {
  const copy::WriteJob work{
      .limits = runner_.LimitsOfEach(segments), .label = rows.name.label(), .table = rows};
  // It is never published, but puts the drop folder on the file system of the store.
  const auto staging =
      storage::StageFolder(store_ + "/segments", storage::IfExists::kAdd, job_.stop_token());
  storage::DropFolder drop(*staging, copy::Pack(work));
  const int64_t sent = runner_.Run(segments, work.label, "store", drop.path());

  const auto dropped = storage::OpenDiskFolder(drop.path());
  std::vector<store::File> files;
  int lists = 0;
  for (const fs::path path : drop.Close()) {
    if (path.extension() != copy::kListEnding) continue;
    copy::Unpack(dropped->Read(path.filename()).value_or(""), files);
    ++lists;
  }
  for (store::File& file : files) sink_->Adopt(drop.path(), std::move(file));
  const int64_t written = sink_->Finish().rows;
  if (written == sent && lists == segments.count) return;
  throw Error(fmt::format("{} segments sent {} rows of {}, but {} of them wrote {}", segments.count,
                          sent, work.label, lists, written),
              fmt::format("check that {} is Caravan on every host", runner_.program()));
}

int64_t SegmentWriter::Load(const std::vector<Column>& /*columns*/, const std::string& /*hint*/,
                            const warehouse::Segments& /*segments*/) {
  throw Error("a backup loads nothing");
}

}  // namespace caravan::backup
