#include "archive/source.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <mutex>
#include <ranges>

#include "archive/archive.h"
#include "archive/layout.h"
#include "archive/pruning.h"
#include "delta/state.h"
#include "files/read/sql_source.h"
#include "pg/type.h"
#include "pg/url.h"

namespace caravan::archive {
namespace {

/// Threads share a file that is larger than this.
constexpr int64_t kSliceBytes = 8 << 20;

/// A file that the first of its slices opens.
struct Chosen {
  delta::Add entry;
  std::mutex mutex;
  std::unique_ptr<DataFile> file;
  std::vector<int> groups;
};

class ArchiveSource final : public files::Narrowable {
 public:
  ArchiveSource(const std::string& place, Selection selection, std::shared_ptr<Scan> scan, Job& job)
      : folder_(storage::Folder::Open(place, job.stop_token())),
        selection_(std::move(selection)),
        scan_(std::move(scan)),
        job_(job) {
    const auto archive = Archive::Require(*folder_);
    table_.name.name = archive->settings().topic;
    const auto schema = archive->schema();
    for (const auto& field : schema->fields())
      table_.columns.push_back(pg::Type::For(*field->type()).MakeColumn(field->name()));
    table_.columns.push_back(pg::Type("date").MakeColumn(kDayColumn));
    archive->Inspect([&](const delta::State& state) {
      for (const delta::Add& file : state.files | std::views::values) files_.push_back(file);
    });
    // Fresh files first, since they stay only for some hours once they are sealed.
    std::ranges::stable_sort(files_, {}, [](const delta::Add& file) {
      return std::pair(!StampOf(file.path), file.partition_values);
    });
    scan_->files = std::ssize(files_);
    scan_->bytes = weight();
  }

  void Narrow(const std::vector<std::string>& columns, files::Pruner pruner) override {
    pruning_.emplace(table_, selection_, std::move(pruner), job_);
    files_ = pruning_->ChooseFiles(std::move(files_));
    table_ = table_.Select(columns);
    arrow::FieldVector fields;
    for (const Column& column : table_.columns) {
      if (column.name != kDayColumn) fields.push_back(arrow::field(column.name, column.arrow_type));
    }
    stored_ = arrow::schema(std::move(fields));
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return folder_->label(); }
  [[nodiscard]] int64_t weight() const override {
    int64_t bytes = 0;
    for (const delta::Add& file : files_) bytes += file.size;
    return bytes;
  }

  std::optional<Slice> NextSlice() override {
    if (part_ == parts_) {
      if (next_ == files_.size()) return std::nullopt;
      current_ = std::make_shared<Chosen>();
      current_->entry = files_[next_++];
      parts_ = std::min<int64_t>(current_->entry.size / kSliceBytes + 1, job_.limits().jobs);
      part_ = 0;
    }
    return Slice{current_->entry.size / parts_, [this, file = current_, part = part_++,
                                                 parts = parts_](const BatchHandler& handle) {
                   Open(*file);
                   const auto share = [&](int64_t number) {
                     return file->groups.begin() + std::ssize(file->groups) * number / parts;
                   };
                   Read(*file, {share(part), share(part + 1)}, handle);
                 }};
  }

  int64_t Finish() override {
    const Scan& scan = *scan_;
    job_.Note(fmt::format(
        "skipped {} of the archive's {} files, and {} of {} row groups in the {} that were opened; "
        "read {} of its {} bytes ({:.2f}%)",
        scan.files - scan.files_read, scan.files, scan.groups - scan.groups_read,
        scan.groups.load(), scan.files_opened.load(), scan.bytes_read.load(), scan.bytes,
        100.0 * static_cast<double>(scan.bytes_read) /
            std::max(static_cast<double>(scan.bytes), 1.0)));
    return 0;
  }

 private:
  void Open(Chosen& chosen) const {
    const std::scoped_lock lock(chosen.mutex);
    if (chosen.file) return;
    auto file = DataFile::OpenRanges(*folder_, chosen.entry, scan_->bytes_read);
    const auto [kept, of] = pruning_.value().ChooseGroups(*file, chosen.entry);
    chosen.file = std::move(file);
    chosen.groups = kept;
    ++scan_->files_opened;
    scan_->files_read += kept.empty() ? 0 : 1;
    scan_->groups += of;
    scan_->groups_read += std::ssize(kept);
  }

  void Read(const Chosen& chosen, const std::vector<int>& groups,
            const BatchHandler& handle) const {
    if (groups.empty()) return;
    const Facts facts = Facts::Of(chosen.entry).value_or(Facts{.tally = {1}, .plain_bytes = 1024});
    const int64_t row_bytes =
        facts.plain_bytes / facts.tally.rows + int64_t{8} * stored_->num_fields() + 1;
    const auto value = chosen.entry.partition_values.find(kDayColumn);
    const auto day =
        value == chosen.entry.partition_values.end() ? std::nullopt : ParseDay(value->second);
    const auto days =
        day ? arrow::Date32Scalar(static_cast<int32_t>(day->time_since_epoch().count()))
            : arrow::Date32Scalar();
    chosen.file->Read(groups, stored_, 4 * kBatchBytes / row_bytes + 1, [&](const auto& rows) {
      job_.ThrowIfCancelled();
      Batch batch{.rows = rows->num_rows(), .origin = {.place = chosen.file->label()}};
      int next = 0;
      for (const Column& column : table_.columns) {
        batch.columns.push_back(column.name == kDayColumn
                                    ? Unwrap(arrow::MakeArrayFromScalar(days, batch.rows))
                                    : rows->column(next++));
      }
      handle(batch);
    });
  }

  std::unique_ptr<storage::Folder> folder_;
  Selection selection_;
  std::shared_ptr<Scan> scan_;
  Job& job_;
  Table table_;
  std::shared_ptr<arrow::Schema> stored_;  // The table's columns that files may have.
  std::vector<delta::Add> files_;
  std::optional<Pruning> pruning_;
  size_t next_ = 0;
  std::shared_ptr<Chosen> current_;
  int64_t part_ = 0;
  int64_t parts_ = 0;
};

}  // namespace

bool IsArchive(const std::string& place, Job& job) {
  return !pg::IsDatabaseUrl(place) && storage::Inspect(place).shape == storage::Shape::kFolder &&
         Archive::IsAt(*storage::Folder::Open(place, job.stop_token()));
}

std::unique_ptr<Source> OpenSource(const std::string& place, const Selection& selection,
                                   std::shared_ptr<Scan> scan, Job& job) {
  auto source = std::make_unique<ArchiveSource>(place, selection, std::move(scan), job);
  return files::Apply(selection, std::move(source), job);
}

}  // namespace caravan::archive
