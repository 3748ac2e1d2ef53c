#include "files/write/partitioned_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "core/error.h"
#include "core/pump.h"
#include "files/file_names.h"
#include "files/write/partitions.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

constexpr size_t kPartitionsPerRound = 1024;

class PartitionWriter final : public Writer {
 public:
  PartitionWriter(const FilePlan& plan, const Partitioning& partitioning, Partitions& partitions,
                  std::atomic<int64_t>& rejected, Job& job)
      : partitioning_(partitioning),
        partitions_(partitions),
        rejected_(rejected),
        job_(job),
        keep_order_(plan.keep_order),
        sorter_(partitions, job.limits().worker_bytes() / 5),
        values_(partitioning.keys.size()) {
    if (const auto goal = plan.encoding->goal()) {
      conformer_.emplace(partitioning.whole.columns, *goal, job);
    }
  }

  void BeginSlice(int64_t number) override { slice_ = keep_order_ ? number : 0; }

  void Write(const Batch& batch) override {
    Batch fit = conformer_ ? conformer_->Conform(batch) : batch;
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i].Clear();
      pg::ToText(*fit.columns[partitioning_.keys[i]], values_[i]);
    }
    std::vector<int64_t> kept;
    std::vector<uint32_t> numbers;
    for (int64_t row = 0; row < fit.rows; ++row) {
      if (!SpellFolder(fit, row)) continue;
      const auto [known, is_new] = known_.try_emplace(folder_);
      if (is_new) known->second = static_cast<uint32_t>(partitions_.Number(folder_));
      kept.push_back(row);
      numbers.push_back(known->second);
    }
    if (kept.empty()) return;
    if (std::ssize(kept) < fit.rows) fit = fit.Take(kept);
    for (const size_t key : partitioning_.keys) fit.columns[key] = nullptr;
    std::erase(fit.columns, nullptr);
    sorter_.Add(slice_, fit, numbers);
  }

  void Close() override {
    sorter_.Flush();
    if (conformer_) rejected_ += conformer_->rejected();
  }

 private:
  /// Sets `folder_`, or rejects the row.
  bool SpellFolder(const Batch& batch, int64_t row) {
    folder_.clear();
    for (size_t i = 0; i < values_.size(); ++i) {
      const size_t start = folder_.size();
      folder_ += partitioning_.prefixes[i];
      AppendPartitionValue(values_[i][row], folder_);
      if (folder_.size() - start > kMaxFileNameBytes) {
        Reject(batch, row, i);
        return false;
      }
      folder_ += '/';
    }
    return true;
  }

  void Reject(const Batch& batch, int64_t row, size_t key) {
    const auto& columns = partitioning_.whole.columns;
    job_.Reject({
        .place = batch.origin.place,
        .unit = batch.origin.unit,
        .number = batch.origin.Number(row),
        .column = columns[partitioning_.keys[key]].name,
        .value = std::string(values_[key][row]),
        .reason = fmt::format("makes a folder name of more than {} bytes", kMaxFileNameBytes),
        .hint = "partition by a column with shorter values",
        .record = pg::RowAsJson(batch, row, columns),
    });
    ++rejected_;
  }

  const Partitioning& partitioning_;
  Partitions& partitions_;
  std::atomic<int64_t>& rejected_;
  Job& job_;
  bool keep_order_;
  std::optional<pg::Conformer> conformer_;
  Sorter sorter_;
  std::vector<pg::Cells> values_;
  std::string folder_;
  std::unordered_map<std::string, uint32_t> known_;
  int64_t slice_ = 0;
};

class PartitionedSink final : public Sink {
 public:
  PartitionedSink(FilePlan plan, Partitioning partitioning, int jobs, Job& job)
      : plan_(std::move(plan)), partitioning_(std::move(partitioning)), jobs_(jobs), job_(job) {}

  [[nodiscard]] std::string label() const override { return plan_.label; }

  void Start() override {
    partitions_ = std::make_unique<Partitions>(plan_.staging->ScratchPath(), plan_.label);
  }

  std::unique_ptr<Writer> OpenWriter() override {
    return std::make_unique<PartitionWriter>(plan_, partitioning_, *partitions_, rejected_, job_);
  }

  Staged Finish() override {
    // A table without rows keeps its columns in a file at the usual depth.
    if (partitions_->folders().empty()) partitions_->Number(NullFolder());

    // A job of its own, since these rows have been counted and throttled already.
    const Limits& limits = job_.limits();
    Job job(
        {.jobs = jobs_, .memory = limits.memory - (limits.jobs - jobs_) * limits.worker_bytes()});
    const std::stop_callback cancel(job_.stop_token(), [&] { job.Cancel(); });

    Staged staged{.rejected = rejected_};
    const auto& folders = partitions_->folders();
    for (auto next = folders.begin(); next != folders.end();) {
      std::vector<Transfer> round;
      for (; next != folders.end() && round.size() < kPartitionsPerRound; ++next) {
        FilePlan plan = plan_;
        plan.folder += next->first;
        round.push_back({partitions_->Take(next->second, partitioning_.rest, job.limits()),
                         MakeFileSink(std::move(plan), {}, job)});
      }
      Pump(round, job);
      for (const Transfer& transfer : round) {
        staged.rows += transfer.staged.rows;
        staged.bytes += transfer.staged.bytes;
      }
    }
    partitions_.reset();
    return staged;
  }

 private:
  [[nodiscard]] std::string NullFolder() const {
    std::string folder;
    for (const std::string& prefix : partitioning_.prefixes) {
      AppendPartitionValue(pg::kNull, folder += prefix);
      folder += '/';
    }
    return folder;
  }

  FilePlan plan_;
  Partitioning partitioning_;
  int jobs_;
  Job& job_;
  std::unique_ptr<Partitions> partitions_;
  std::atomic<int64_t> rejected_ = 0;
};

}  // namespace

Partitioning::Partitioning(const Table& table, const std::vector<std::string>& names)
    : whole(table) {
  std::vector<std::string> others = table.column_names();
  for (const std::string& name : table.Select(names).column_names()) {
    keys.push_back(table.Require(name));
    prefixes.push_back(PartitionPrefix(name));
    std::erase(others, name);
  }
  if (others.empty()) {
    throw Error(ErrorKind::kUsage, "--partition-by leaves no column for the files",
                "partition by fewer columns");
  }
  rest = table.Select(others);
}

std::unique_ptr<Sink> MakePartitionedSink(FilePlan plan, Partitioning partitioning, int jobs,
                                          Job& job) {
  return std::make_unique<PartitionedSink>(std::move(plan), std::move(partitioning), jobs, job);
}

}  // namespace caravan::files
