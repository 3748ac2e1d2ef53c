#include "files/write/destination.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "core/error.h"
#include "files/file_names.h"
#include "files/write/file_sink.h"
#include "files/write/old_folder.h"
#include "files/write/partitioned_sink.h"
#include "files/write/target.h"

namespace caravan::files {
namespace {

using storage::IfExists;
using storage::Shape;

IfExists IfExistsFor(Mode mode) {
  if (mode == Mode::kCreate) return IfExists::kRefuse;
  return mode == Mode::kAppend ? IfExists::kAdd : IfExists::kReplace;
}

Shape ShapeOf(const std::string& path, const WriteOptions& options, Job& job) {
  if (options.make_sink && storage::IsRemote(path)) {
    throw Error(ErrorKind::kUsage, "--on-segments needs a folder that the segments' hosts mount",
                "leave it out to write to S3 or HDFS");
  }
  const Shape shape = storage::Inspect(path, job.stop_token()).shape;
  if (shape == Shape::kStream) return shape;
  if (const auto store = storage::FindAbove(path, kStoreMarker, job.stop_token())) {
    throw Error(fmt::format("will not write loose files in the store {}", *store),
                "add to it with caravan backup, or write somewhere else");
  }
  return shape;
}

class FileDestination final : public Destination {
 public:
  FileDestination(std::string path, WriteOptions options, Job& job)
      : path_(std::move(path)),
        options_(std::move(options)),
        job_(job),
        target_(ChooseTarget(path_, ShapeOf(path_, options_, job_), options_)),
        if_exists_(IfExistsFor(options_.mode)),
        part_prefix_(if_exists_ == IfExists::kAdd ? UniquePartPrefix() : "part-") {
    if (target_.shape == Shape::kStream) OpenStream();
    if (target_.shape == Shape::kFile) OpenFile();
    if (target_.shape == Shape::kFolder) OpenFolder();
  }

  std::unique_ptr<Sink> OpenSink(const Table& table) override {
    FilePlan plan = Place(table.name);
    plan.keep_order = table.ordered || target_.kind.format != Format::kParquet;
    if (options_.partition_by.empty()) {
      plan.encoding = MakeEncoding(table, target_);
      if (appended_to_) appended_to_->RequireAppendable(plan, {});
      if (options_.make_sink) return options_.make_sink(plan, table);
      return MakeFileSink(std::move(plan), table.columns, job_);
    }
    Partitioning partitioning(table, options_.partition_by);
    plan.encoding = MakeEncoding(partitioning.rest, target_, &table);
    if (appended_to_) appended_to_->RequireAppendable(plan, partitioning.prefixes);
    // Among several tables, the other threads have their own to work on.
    const int jobs = options_.many_tables ? 1 : job_.limits().jobs;
    return MakePartitionedSink(std::move(plan), std::move(partitioning), jobs, job_);
  }

  void Publish() override {
    if (options_.many_tables) staging_->Create(std::string(kTablesMarker))->Close();
    if (target_.shape == Shape::kFolder && if_exists_ == IfExists::kReplace) {
      const OldFolder old = ListFolder();  // It may have changed while the rows were copied.
      old.RequireReplaceable();
      if (options_.many_tables) NoteDroppedTables(old);
    }
    job_.ThrowIfCancelled();
    staging_->Publish();
  }

 private:
  void OpenStream() {
    if (path_ == "-" && isatty(STDOUT_FILENO) != 0 &&
        (!target_.kind.is_text() || target_.kind.wrapping != Wrapping::kNone)) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("will not write {} data to a terminal", target_.kind.extension()),
                  "redirect the output, or name a file");
    }
    staging_ = storage::PassThrough(path_, job_.stop_token());
  }

  void OpenFile() {
    if (if_exists_ == IfExists::kAdd) {
      if (storage::Inspect(path_, job_.stop_token()).shape != Shape::kNothing) {
        throw Error(
            fmt::format("cannot append to the single file {}", path_),
            fmt::format("move it into a folder such as {}/, and append to that", Stem(path_)));
      }
      if_exists_ = IfExists::kRefuse;
    }
    staging_ = storage::StageFile(path_, if_exists_, job_.stop_token());
  }

  void OpenFolder() {
    staging_ = storage::StageFolder(path_, if_exists_, job_.stop_token());
    if (if_exists_ == IfExists::kReplace) ListFolder().RequireReplaceable();
    if (if_exists_ == IfExists::kAdd) appended_to_ = ListFolder();
    if (std::filesystem::path(path_).has_extension() && !FileKind::OfPath(path_) &&
        storage::Inspect(path_, job_.stop_token()).shape == Shape::kNothing) {
      job_.Note(fmt::format("{} is a folder of {} files, since its ending names no format", path_,
                            target_.kind.extension()));
    }
  }

  [[nodiscard]] OldFolder ListFolder() const {
    return {path_, target_.kind, options_.many_tables, job_.stop_token()};
  }

  /// Decides what the table's files are called.
  FilePlan Place(const TableName& table) {
    FilePlan plan{.label = path_ == "-" ? "standard output" : path_,
                  .staging = staging_.get(),
                  .name = [](int) { return ""; },
                  .file_size = options_.file_size};
    if (target_.shape != Shape::kFolder) return plan;

    if (!plan.label.ends_with('/')) plan.label += '/';
    const std::string extension = target_.kind.extension();
    plan.name = [prefix = part_prefix_, extension](int number) {
      return fmt::format("{}{:06}{}", prefix, number, extension);
    };
    if (!options_.many_tables) return plan;

    const std::string stem = Claim(table);
    if (options_.file_size > 0 || !options_.partition_by.empty() || options_.make_sink ||
        if_exists_ == IfExists::kAdd) {
      plan.folder = stem + '/';
      plan.label += plan.folder;
    } else {
      plan.name = [name = stem + extension](int) { return name; };
      plan.label += plan.name(0);
    }
    return plan;
  }

  std::string Claim(const TableName& table) {
    std::string stem = TableFileName(table);
    if (stem.empty() || stem.size() + target_.kind.extension().size() > kMaxFileNameBytes) {
      throw Error(fmt::format("the table name {} cannot be a file's", Excerpt(table.label())),
                  "leave it out with --exclude, and copy it by itself");
    }
    const std::scoped_lock lock(mutex_);
    if (!stems_.insert(stem).second) {
      throw Error(fmt::format("two tables would both be written to {} in {}", stem, path_),
                  "copy them to different folders");
    }
    return stem;
  }

  void NoteDroppedTables(const OldFolder& old) {
    std::vector<std::string> dropped = old.Stems();
    std::erase_if(dropped, [&](const std::string& stem) { return stems_.contains(stem); });
    if (dropped.empty()) return;
    job_.Note(fmt::format("{} no longer holds {}", path_, fmt::join(dropped, ", ")));
  }

  std::string path_;
  WriteOptions options_;
  Job& job_;
  Target target_;
  IfExists if_exists_;
  std::string part_prefix_;
  std::unique_ptr<storage::Staging> staging_;
  std::optional<OldFolder> appended_to_;
  std::mutex mutex_;
  std::set<std::string> stems_;
};

}  // namespace

std::unique_ptr<Destination> OpenDestination(const std::string& path, WriteOptions options,
                                             Job& job) {
  return std::make_unique<FileDestination>(path, std::move(options), job);
}

}  // namespace caravan::files
