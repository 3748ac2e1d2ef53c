#include "changes/overlay.h"

#include <arrow/array/array_primitive.h>
#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "changes/matching.h"
#include "changes/packing.h"
#include "changes/passes.h"
#include "pg/conformer.h"
#include "pg/render.h"

namespace caravan::changes {
namespace {

using Mode = ChangeSet::Mode;

/// Lets one thread wait until some slices have been read by others.
class Readers {
 public:
  void Expect() {
    const std::scoped_lock lock(mutex_);
    ++unread_;
  }

  void Run(const std::function<void()>& read) {
    std::exception_ptr failure;
    try {
      read();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    --unread_;
    if (failure) failure_ = failure;
    done_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }

  void Wait(Job& job) {
    std::unique_lock lock(mutex_);
    done_.wait(lock, job.stop_token(), [this] { return unread_ == 0 || failure_; });
    if (failure_) std::rethrow_exception(failure_);
    job.ThrowIfCancelled();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any done_;
  int64_t unread_ = 0;
  std::exception_ptr failure_;
};

/// One run of steps over a base.
class Layer final : public Source {
 public:
  Layer(std::unique_ptr<Source> base, std::vector<Step> run, int64_t memory, Job& job)
      : base_(std::move(base)),
        run_(std::move(run)),
        kind_(run_.front().set),
        keys_(table(), kind_),
        memory_(memory),
        job_(job) {
    for (const Step& step : run_) changed_weight_ += step.rows()->weight();
  }

  [[nodiscard]] const Table& table() const override { return base_->table(); }
  [[nodiscard]] std::string label() const override { return base_->label(); }
  [[nodiscard]] int64_t weight() const override {
    return changed_weight_ + (kind_.truncate ? 0 : base_->weight());
  }

  std::optional<Slice> NextSlice() override {
    if (ended_) return std::nullopt;
    if (!fold_) Start();
    std::optional<Slice> slice = kind_.truncate ? std::nullopt : base_->NextSlice();
    ended_ = !slice;
    if (ended_) return Slice{changed_weight_, std::bind_front(&Layer::ReadTouched, this)};
    readers_.Expect();
    return Slice{slice->weight, [this, read = std::move(slice->read)](const BatchHandler& handle) {
                   readers_.Run([&] { read([&](const Batch& batch) { Sift(batch, handle); }); });
                 }};
  }

  int64_t Finish() override { return kind_.truncate ? 0 : base_->Finish(); }

 private:
  /// Marks the keys that the run may touch. One that is marked by chance just takes the slow way.
  void Start() {
    fold_.emplace(table(), kind_, memory_ * 3 / 4, job_);
    if (kind_.truncate) return;
    const size_t width = table().columns.size();
    std::string key;
    const auto mark = [&](std::span<const pg::Cell> cells) {
      if (touched_.empty()) touched_.resize(std::min(changed_weight_ + 1024, memory_ / 4) * 8);
      keys_.Make(cells, key);
      touched_[HashOf(key) % touched_.size()] = true;
    };
    for (const Step& step : run_) {
      ReadAll(*step.rows(), [&](const Batch& batch) {
        const auto& counts = dynamic_cast<const arrow::Int64Array&>(*batch.columns[width]);
        TextRows rows(batch, keys_.places());
        // A donor has a row of its own in the set, since its key is left or taken.
        for (int64_t row = 0; row < batch.rows; ++row) {
          if (kind_.mode != Mode::kKeyless || counts.Value(row) < 0) mark(rows[row]);
        }
      });
    }
  }

  void Sift(const Batch& batch, const BatchHandler& handle) {
    if (touched_.empty()) return handle(batch);
    std::vector<size_t> places = keys_.places();
    const auto& filter = kind_.delete_filter;
    if (filter) places.push_back(table().Require(filter->column));
    const pg::Type filtered(table().columns[places.back()].base_type);
    TextRows rows(batch, places);
    std::array<std::vector<int64_t>, 2> untouched_and_touched;
    std::string key;
    for (int64_t row = 0; row < batch.rows; ++row) {
      const auto cells = rows[row];
      keys_.Make(cells.first(keys_.places().size()), key);
      const bool touched = touched_[HashOf(key) % touched_.size()] &&
                           (!filter || Meets(*filter, filtered, cells.back()));
      untouched_and_touched[touched ? 1 : 0].push_back(row);
    }
    const auto& [untouched, touched] = untouched_and_touched;
    if (touched.empty()) return handle(batch);
    fold_.value().Add(Action::kInsert, batch.Take(touched));
    if (!untouched.empty()) handle(batch.Take(untouched));
  }

  void ReadTouched(const BatchHandler& handle) {
    readers_.Wait(job_);
    touched_ = {};
    Fold fold = std::move(fold_.value());
    for (const Step& step : run_) fold.Add(step);
    std::vector<Column> columns = table().columns;
    for (Column& column : columns) column.not_null = false;
    pg::Conformer conformer(std::move(columns), pg::Conformer::Goal::kBaseType, job_);
    const Step folded = fold.Finish();
    ReadAll(*folded.rows(), [&](const Batch& batch) {
      std::vector<int64_t> rows;
      const auto flush = [&] {
        if (!rows.empty()) handle(conformer.Conform(batch.Take(std::exchange(rows, {}))));
      };
      for (int64_t row = 0; row < batch.rows; ++row) {
        for (int64_t copies = CountCopies(folded.set, batch, row); copies > 0; --copies) {
          rows.push_back(row);
          if (std::ssize(rows) == batch.rows) flush();
        }
      }
      flush();
    });
  }

  /// The base's rows went in as inserts, so whatever still needs an earlier row has none.
  [[nodiscard]] int64_t CountCopies(const ChangeSet& set, const Batch& batch, int64_t row) const {
    const size_t width = table().columns.size();
    const int64_t change = static_cast<const arrow::Int64Array&>(*batch.columns[width]).Value(row);
    const auto action = static_cast<Action>(change);
    if (set.mode == Mode::kKeyless) {
      if (change > 0) return change;
    } else if (action != Action::kUpdate && action != Action::kDelete &&
               !(set.has_absent && batch.columns[width + 1]->IsValid(row))) {
      return Removes(action) ? 0 : 1;
    }
    Batch cells = batch;
    cells.columns.resize(width);
    throw Contradiction(fmt::format("a change to {} needs a row that it does not have: {}", label(),
                                    Excerpt(pg::RowAsJson(cells, row, table().columns))),
                        "take a new snapshot of the table");
  }

  std::unique_ptr<Source> base_;
  std::vector<Step> run_;
  ChangeSet kind_;
  KeyMaker keys_;
  int64_t memory_;
  Job& job_;
  int64_t changed_weight_ = 0;
  std::optional<Fold> fold_;
  std::vector<bool> touched_;  // By the key's hash.
  Readers readers_;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Source> Overlay(std::unique_ptr<Source> base, std::span<const Step> steps,
                                Job& job) {
  std::vector<std::vector<Step>> runs = FoldableRuns(steps);
  for (std::vector<Step>& run : runs) {
    // Each thread may be at a table of its own.
    const int64_t memory = job.limits().worker_bytes() / 4 / std::ssize(runs);
    base = std::make_unique<Layer>(std::move(base), std::move(run),
                                   std::max<int64_t>(memory, 64 << 10), job);
  }
  return base;
}

std::vector<std::vector<Step>> FoldableRuns(std::span<const Step> steps) {
  std::vector<std::vector<Step>> runs;
  for (const Step& step : steps) {
    if (step.set.truncate) runs.clear();
    const ChangeSet* const last = runs.empty() ? nullptr : &runs.back().back().set;
    if (last == nullptr || last->mode != step.set.mode || last->key != step.set.key ||
        last->delete_filter || step.set.delete_filter) {
      runs.emplace_back();
    }
    runs.back().push_back(step);
  }
  return runs;
}

}  // namespace caravan::changes
