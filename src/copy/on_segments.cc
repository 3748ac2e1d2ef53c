#include "copy/on_segments.h"

#include <fmt/format.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <filesystem>

#include "copy/segment_jobs.h"
#include "files/write/file_sink.h"
#include "pg/url.h"
#include "storage/drop_folder.h"
#include "storage/input.h"

namespace caravan::copy {
namespace {

namespace fs = std::filesystem;

void RequirePossible(const CopyRequest& request) {
  const bool loads = pg::IsDatabaseUrl(request.to);
  if (loads == pg::IsDatabaseUrl(request.from))
    SegmentRunner::Refuse("copies between Greenplum and files");
  if (!request.access.route.empty())
    SegmentRunner::Refuse("is a route of its own, and takes no --route");
  if (!request.rejects.empty()) SegmentRunner::Refuse("cannot set rows aside with --rejects");
  if (!request.write.partition_by.empty()) SegmentRunner::Refuse("cannot --partition-by");
  if (loads && !(request.selection.where.empty() && request.selection.query.empty())) {
    SegmentRunner::Refuse("loads whole files, without --where or --query");
  }
  if (loads && storage::IsRemote(request.from)) {
    SegmentRunner::Refuse("needs files on a file system that the segments' hosts share");
  }
  if (loads) return;
  const std::string name = request.to.substr(0, request.to.find_last_not_of('/') + 1);
  const auto kind = request.format ? request.format : files::FileKind::OfPath(name);
  if (kind && kind->format != files::Format::kParquet) SegmentRunner::Refuse("writes only Parquet");
}

int64_t RowsInFooter(const std::string& path) {
  try {
    return parquet::ReadMetaData(storage::OpenSeekable({path}))->num_rows();
  } catch (const parquet::ParquetException& error) {
    throw Error(fmt::format("{} is damaged or not a Parquet file: {}", path, error.what()));
  }
}

}  // namespace

/// Stages the files that the segments wrote for one table.
class OnSegments::FolderSink final : public Sink {
 public:
  FolderSink(files::FilePlan plan, Table table)
      : plan_(std::move(plan)), table_(std::move(table)) {}

  [[nodiscard]] std::string label() const override { return plan_.label; }
  [[nodiscard]] const Table& table() const { return table_; }
  [[nodiscard]] storage::Staging& staging() const { return *plan_.staging; }

  std::unique_ptr<Writer> OpenWriter() override {
    throw Error(fmt::format("only the segments can write to {}", label()));
  }
  Staged Finish() override { return staged_; }

  /// Leaves out those without rows, unless one is needed to hold the columns.
  void Adopt(const std::vector<std::string>& paths) {
    int number = 0;
    for (const std::string& path : paths) {
      const int64_t rows = RowsInFooter(path);
      if (rows == 0 && (number > 0 || path != paths.back())) continue;
      staged_.rows += rows;
      staged_.bytes += static_cast<int64_t>(fs::file_size(path));
      staging().Adopt(path, plan_.folder + plan_.name(number++));
    }
  }

 private:
  files::FilePlan plan_;
  Table table_;
  Staged staged_;
};

OnSegments::OnSegments(CopyRequest& request, Job& job)
    : request_(request), job_(job), runner_(request.segment_program, job) {
  RequirePossible(request);
  request.access.on_segments = this;
  request.write.make_sink = [this](const files::FilePlan& plan, const Table& table) {
    auto sink = std::make_unique<FolderSink>(plan, table);
    outputs_.push_back(sink.get());
    return sink;
  };
}

void OnSegments::AddFiles(const files::FileSet& files) {
  const auto listed = files::ListFiles(files.path, request_.from_format(), job_);
  Input input{files.path, Fingerprint(listed)};
  for (const files::InputFile& file : listed) {
    if (file.kind.format != files::Format::kParquet || file.entry.shape != storage::Shape::kFile) {
      SegmentRunner::Refuse(
          fmt::format("reads only Parquet files, and {} is not one", file.entry.label()));
    }
    input.rows += RowsInFooter(file.entry.path);
  }
  inputs_.push_back(std::move(input));
}

void OnSegments::Move(std::span<Transfer> transfers) {
  for (const Transfer& transfer : transfers) job_.progress().total += transfer.source->weight();
  for (current_ = 0; current_ < transfers.size(); ++current_) {
    Transfer& transfer = transfers[current_];
    source_ = transfer.source.get();
    transfer.sink->Start();
    transfer.source->Finish();
    transfer.staged = transfer.sink->Finish();
    job_.progress().rows += transfer.staged.rows;
    job_.progress().done += source_->weight();
  }
}

void OnSegments::Export(const Table& rows, const warehouse::Segments& segments) {
  FolderSink& sink = *outputs_.at(current_);
  WriteJob work{.limits = runner_.LimitsOfEach(segments),
                .label = source_->label(),
                .table = sink.table(),
                .casts = request_.casts,
                .compression = request_.write.compression,
                .file_size = request_.write.file_size};
  work.table.columns = rows.columns;
  storage::DropFolder drop(sink.staging(), Pack(work));
  const int64_t sent = runner_.Run(segments, work.label, "write", drop.path());

  const std::vector<std::string> paths = drop.Close();
  sink.Adopt(paths);
  const int64_t written = sink.Finish().rows;
  if (written == sent && std::ssize(paths) >= segments.count) return;
  throw Error(fmt::format("{} segments sent {} rows of {}, but there are {} in {} files",
                          segments.count, sent, work.label, written, paths.size()),
              fmt::format("check that {} is Caravan on every host", runner_.program()));
}

int64_t OnSegments::Load(const std::vector<Column>& columns, const std::string& hint,
                         const warehouse::Segments& segments) {
  const Input& input = inputs_.at(current_);
  ReadJob work{.limits = runner_.LimitsOfEach(segments),
               .folder = input.path.starts_with('/') ? "" : fs::current_path().string(),
               .path = input.path,
               .any_name = request_.from_format().has_value(),
               .fingerprint = input.fingerprint,
               .selected = request_.selection.columns,
               .casts = request_.casts,
               .columns = columns,
               .hint = hint};
  // The columns are in the source's order, less those that the server generates.
  const Table& rows = source_->table();
  for (size_t i = 0; i < columns.size(); ++i) {
    work.sources.push_back(rows.columns.size() == columns.size() ? i
                                                                 : rows.Require(columns[i].name));
    work.columns[i].comment.clear();
  }
  const int64_t stored = runner_.Run(segments, source_->label(), "read", Pack(work));
  if (stored == input.rows) return stored;
  throw Error(
      fmt::format("{} has {} rows, but the segments stored {}", input.path, input.rows, stored),
      fmt::format("look for a trigger or rule that drops rows, and check that {} is Caravan on "
                  "every host",
                  runner_.program()));
}

}  // namespace caravan::copy
