#include "archive/rewrite.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "archive/bloom.h"
#include "archive/data_file.h"
#include "archive/file_writer.h"
#include "archive/layout.h"
#include "archive/sorted_runs.h"
#include "core/names.h"
#include "core/pump.h"
#include "delta/log.h"

namespace caravan::archive {
namespace {

/// One key's rows are in one or two row groups, which should be a small share of a sorted file.
constexpr int64_t kSortedGroups = 128;
/// Below this, the footer and the loss in compression outweigh that.
constexpr int64_t kLeastGroupBytes = 48 << 10;
/// What an array costs in memory besides its values.
constexpr int64_t kArrayBytes = 512;

/// -1 if there is none. An archive's names differ by more than case.
int FindColumn(const arrow::Schema& schema, const std::string& name) {
  for (int place = 0; place < schema.num_fields(); ++place) {
    if (ToLower(schema.field(place)->name()) == ToLower(name)) return place;
  }
  return -1;
}

Design DesignFor(const Archive& archive, const Plan& plan) {
  Design design{archive.schema()};
  const auto closed = ParseClosedPath(plan.output);
  if (!closed) return design;
  arrow::FieldVector fields = design.schema->fields();
  fields.resize(std::min<size_t>(fields.size(), closed->columns));
  design.schema = arrow::schema(std::move(fields));
  for (const std::string& name : archive.settings().sort_by) {
    const int place = FindColumn(*design.schema, name);
    if (place >= 0 && std::ranges::count(design.sort_by, place) == 0)
      design.sort_by.push_back(place);
  }
  design.blooms = design.sort_by;
  if (design.blooms.empty()) design.blooms = {design.schema->GetFieldIndex(kKeyColumn)};
  std::erase_if(design.blooms, [&](int place) {
    return place < 0 || !CanHaveBloom(*design.schema->field(place)->type());
  });
  return design;
}

using RunHandler = std::function<void(arrow::RecordBatchVector)>;

/// A plan's rows, in runs that threads can read side by side.
class Inputs {
 public:
  struct Part {
    std::shared_ptr<const DataFile> file;
    int64_t row_bytes = 0;
    std::vector<int> groups;
  };
  using Run = std::vector<Part>;

  Inputs(storage::Folder& folder, const Plan& plan, std::shared_ptr<arrow::Schema> schema,
         int64_t run_bytes)
      : folder_(folder), plan_(plan), schema_(std::move(schema)), run_bytes_(run_bytes) {}

  /// Empty after the last. Safe from any thread.
  Run Next() {
    const std::scoped_lock lock(mutex_);
    Run run;
    for (int64_t bytes = 0; bytes < run_bytes_ && HasMore(); ++group_) {
      if (run.empty() || run.back().file != file_) run.push_back({file_, row_bytes_});
      run.back().groups.push_back(group_);
      bytes += file_->footer().RowGroup(group_)->num_rows() * row_bytes_ +
               schema_->num_fields() * kArrayBytes;
    }
    return run;
  }

  /// In one call, unless the NULLs of newer columns make a row group larger than a run.
  void Read(const Run& run, const RunHandler& handle) const {
    arrow::RecordBatchVector batches;
    int64_t bytes = 0;
    for (const Part& part : run) {
      const auto gather = [&](const std::shared_ptr<arrow::RecordBatch>& rows) {
        if (bytes >= run_bytes_) {
          handle(std::exchange(batches, {}));
          bytes = 0;
        }
        batches.push_back(rows);
        bytes += rows->num_rows() * part.row_bytes;
      };
      for (const int group : part.groups)
        part.file->Read({group}, schema_, run_bytes_ / 2 / part.row_bytes + 1, gather);
    }
    if (!batches.empty()) handle(std::move(batches));
  }

 private:
  bool HasMore() {
    while (!file_ || group_ == file_->footer().num_row_groups()) {
      if (next_ == plan_.inputs.size()) return false;
      const delta::Add& input = plan_.inputs[next_];
      file_ = DataFile::OpenWhole(folder_, input);
      group_ = 0;
      ++next_;
      const Facts facts = Facts::Of(input).value();
      const auto has = [&](const auto& field) { return file_->Find(field->name()) >= 0; };
      if (std::ranges::count_if(schema_->fields(), has) != file_->footer().num_columns()) {
        throw Error(fmt::format("{} has a column that the archive's schema lacks", file_->label()));
      }
      row_bytes_ = facts.PaddedBytes(schema_->num_fields()) / facts.tally.rows + 1;
    }
    return true;
  }

  storage::Folder& folder_;
  const Plan& plan_;
  std::shared_ptr<arrow::Schema> schema_;
  int64_t run_bytes_;
  std::mutex mutex_;
  size_t next_ = 0;
  std::shared_ptr<const DataFile> file_;
  int group_ = 0;
  int64_t row_bytes_ = 0;
};

using Task = std::function<void(const RunHandler&)>;

/// Encodes side by side the rows of the tasks that `next` gives until it gives none, in order.
void WriteInOrder(const std::function<Task()>& next, FileWriter& writer, int64_t group_bytes,
                  Job& job) {
  while (true) {
    std::vector<Task> tasks;
    for (Task task; std::ssize(tasks) < job.limits().jobs && (task = next());)
      tasks.push_back(task);
    if (tasks.empty()) return;
    std::vector<std::vector<FileWriter::RowGroup>> encoded(tasks.size());
    RunSideBySide(tasks.size(), job, [&](size_t i) {
      tasks[i]([&](const arrow::RecordBatchVector& rows) {
        std::ranges::move(writer.Encode(rows, group_bytes), std::back_inserter(encoded[i]));
      });
    });
    for (const auto& groups : encoded) {
      for (const auto& group : groups) writer.Add(group);
    }
  }
}

void WriteAsTheyCame(Inputs& inputs, FileWriter& writer, int64_t group_bytes, Job& job) {
  const auto next = [&]() -> Task {
    Inputs::Run run = inputs.Next();
    if (run.empty()) return nullptr;
    return [&inputs, run = std::move(run)](const RunHandler& handle) { inputs.Read(run, handle); };
  };
  WriteInOrder(next, writer, group_bytes, job);
}

void WriteSorted(Inputs& inputs, const Design& design, const Plan& plan, FileWriter& writer,
                 const Shares& shares, Job& job) {
  std::vector<int> columns = design.sort_by;
  for (const char* name : {kPartitionColumn, kOffsetColumn})
    columns.push_back(design.schema->GetFieldIndex(name));
  const Order order(std::move(columns));
  const int64_t plain_bytes = plan.PaddedBytes(design.schema->num_fields());
  const int64_t group_bytes =
      plain_bytes / std::clamp<int64_t>(plan.bytes / kLeastGroupBytes, 1, kSortedGroups) + 1;

  if (shares.Holds(plan, design.schema->num_fields())) {
    arrow::RecordBatchVector rows;
    for (auto run = inputs.Next(); !run.empty(); run = inputs.Next()) {
      inputs.Read(run, [&](auto some) { std::ranges::move(some, std::back_inserter(rows)); });
    }
    const auto sorted = order.Sort(std::move(rows));
    for (const auto& group : writer.Encode({sorted}, group_bytes)) writer.Add(group);
    return;
  }
  SortedRuns runs(order, design.schema, shares.run_bytes, plain_bytes);
  RunSideBySide(job.limits().jobs, job, [&](size_t /*thread*/) {
    for (auto run = inputs.Next(); !run.empty(); run = inputs.Next()) {
      job.ThrowIfCancelled();
      inputs.Read(run, [&](auto rows) { runs.Add(std::move(rows)); });
    }
  });
  const std::vector<KeyRange> ranges = runs.Ranges();
  const auto next = [&, range = ranges.begin()]() mutable -> Task {
    if (range == ranges.end()) return nullptr;
    return [&runs, &keys = *range++](const RunHandler& handle) { handle({runs.Read(keys)}); };
  };
  WriteInOrder(next, writer, group_bytes, job);
}

/// Checks that `facts` are of the plan's rows, and adds what only the plan knows.
void Complete(Facts& facts, const Plan& plan, const storage::Folder& folder) {
  if (facts.tally != plan.whole.tally) {
    throw delta::Damage(
        fmt::format("{} does not hold just the {} rows of the files that it replaces",
                    delta::Locate(folder, plan.output), plan.whole.tally.rows));
  }
  facts.day = plan.whole.day;
  facts.newest = plan.whole.newest;
  facts.waiting_since = plan.whole.waiting_since;
  facts.merges = StampOf(plan.output) ? plan.whole.merges + 1 : 0;
}

/// An output that another process wrote, or an earlier try.
Rewritten Describe(storage::Folder& folder, const Plan& plan, const Design& design) {
  delta::Add entry{.size = folder.Size(plan.output).value_or(0),
                   .modified = delta::ToMillis(Now())};
  entry.path = plan.output;
  const auto file = DataFile::OpenWhole(folder, entry);
  // A merge may have been written when the archive had fewer columns.
  Design found = design;
  arrow::FieldVector fields = design.schema->fields();
  fields.resize(std::min<size_t>(fields.size(), file->footer().num_columns()));
  found.schema = arrow::schema(fields);
  Facts facts{.checksum = file->checksum(), .guide = file->guide_place()};
  delta::Statistics statistics(fields, found.measured());
  for (const int group : file->all_groups()) {
    statistics.Add(*file->footer().RowGroup(group));
    file->Read({group}, found.schema, INT32_MAX, [&](const auto& rows) { facts.Include(*rows); });
  }
  Complete(facts, plan.Without(file->left_out()), folder);
  facts.WriteTo(entry);
  entry.stats = statistics.Encode();
  return {entry, file->left_out()};
}

/// Writes the output, unless it is there.
Rewritten Publish(storage::Folder& folder, const Plan& plan, const Design& design,
                  const Shares& shares, Job& whole) {
  const Plan sound = plan.Without(design.left_out);
  Job job(whole, whole.limits());
  delta::Add entry;
  const auto write = [&](storage::Output& output) {
    FileWriter writer(design, [&](const arrow::BufferVector& buffers) { output.Write(buffers); });
    Inputs inputs(folder, sound, design.schema, shares.run_bytes);
    if (design.sort_by.empty()) {
      // A merged file is read again, by row groups that must fit in a run.
      WriteAsTheyCame(inputs, writer, StampOf(plan.output) ? kFreshGroupBytes : shares.run_bytes,
                      job);
    } else {
      WriteSorted(inputs, design, sound, writer, shares, job);
    }
    Complete(writer.facts(), sound, folder);
    entry = writer.Finish();
    entry.path = plan.output;
  };
  if (folder.Size(plan.output) || !folder.CreateLarge(plan.output, write))
    return Describe(folder, plan, design);
  return {entry, design.left_out};
}

std::set<std::string> FindDamaged(storage::Folder& folder, const Plan& plan, const Job& job) {
  std::set<std::string> damaged;
  for (const delta::Add& input : plan.inputs) {
    job.ThrowIfCancelled();
    try {
      DataFile::OpenWhole(folder, input);
    } catch (const delta::Damage&) {
      damaged.insert(input.path);
    }
  }
  return damaged;
}

}  // namespace

Shares Shares::Of(const Limits& limits) {
  // A thread holds a run as it was read, sorted and serialised, and the keys.
  constexpr int64_t kCopies = 4;
  constexpr int64_t kGoodRun = 12 << 20;
  constexpr int64_t kLargestRun = 32 << 20;
  // The allocator keeps freed buffers of this size for a while, which nearly doubles their cost.
  const int64_t usable = Limits{.jobs = 1, .memory = limits.memory}.worker_bytes() * 2 / 5;
  const auto jobs =
      static_cast<int>(std::clamp<int64_t>(usable / kCopies / kGoodRun, 1, limits.jobs));
  return {jobs, usable * 3 / 2 / jobs, std::min(usable / kCopies / jobs, kLargestRun)};
}

bool Shares::Holds(const Plan& plan, int columns) const {
  constexpr int64_t kKeyBytes = 64;
  const int64_t bytes = plan.PaddedBytes(columns) + plan.whole.tally.rows * kKeyBytes +
                        std::ssize(plan.inputs) * columns * kArrayBytes;
  // The rest is for one column's copy, and for the encoded rows.
  return bytes <= thread_bytes * 2 / 5;
}

std::vector<std::string> DescribeUnsorted(const Archive& archive) {
  std::vector<std::string> lines;
  const auto schema = archive.schema();
  for (const std::string& column : archive.settings().sort_by) {
    if (FindColumn(*schema, column) >= 0) continue;
    lines.push_back(fmt::format("the files are not sorted by {}, since there is no such column",
                                Excerpt(column)));
  }
  return lines;
}

Rewritten Rewrite(const Archive& archive, const Plan& plan, const Shares& shares, Job& job) {
  storage::Folder& folder = archive.folder();
  Design design = DesignFor(archive, plan);
  try {
    return Publish(folder, plan, design, shares, job);
  } catch (const delta::Damage&) {
    if (plan.inputs.size() == 1 || folder.Size(plan.output)) throw;
    design.left_out = FindDamaged(folder, plan, job);
    if (design.left_out.empty() || design.left_out.size() == plan.inputs.size()) throw;
  }
  // Under the same name, so that a process that could read them all cannot add a second file.
  return Publish(folder, plan, design, shares, job);
}

}  // namespace caravan::archive
