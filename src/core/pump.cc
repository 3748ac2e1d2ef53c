#include "core/pump.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/throttle.h"

namespace caravan {
namespace {

constexpr int64_t kSmallTableBytes = 4 << 20;

/// The threads at work on one transfer. The first to come starts it and the last to go ends it.
class Crew {
 public:
  /// True for the first thread to ask.
  bool Claim() { return !claimed_.exchange(true); }

  void Work(Transfer& transfer, Job& job, Throttle& throttle) {
    if (!Join(transfer)) return;
    Tolerating(transfer, [&] { Move(transfer, job, throttle); });
    if (--members_ == 0 && !failed_) Tolerating(transfer, [&] { End(transfer); });
  }

 private:
  void Tolerating(Transfer& transfer, const std::function<void()>& step) {
    try {
      step();
    } catch (const Unreadable& error) {
      if (!transfer.may_fail) throw;
      if (!failed_.exchange(true)) transfer.failure = error;
      const std::scoped_lock lock(mutex_);
      exhausted_ = true;
    }
  }

  void Move(Transfer& transfer, Job& job, Throttle& throttle) {
    std::unique_ptr<Writer> writer;
    int64_t number = 0;
    while (const auto slice = Next(*transfer.source, job, number)) {
      if (!writer) writer = transfer.sink->OpenWriter();
      writer->BeginSlice(number);
      // The batches' sizes stand in for the slice's weight until it has ended.
      int64_t uncounted = slice->weight;
      slice->read([&](const Batch& batch) {
        const int64_t bytes = batch.bytes();
        throttle.Admit(bytes);
        job.ThrowIfCancelled();
        writer->Write(batch);
        rows_ += batch.rows;
        job.progress().rows += batch.rows;
        const int64_t step = std::min(bytes, uncounted / 2);
        job.progress().done += step;
        uncounted -= step;
      });
      writer->EndSlice();
      job.progress().done += uncounted;
    }
    if (writer) writer->Close();
  }

  bool Join(Transfer& transfer) {
    const std::scoped_lock lock(mutex_);
    if (exhausted_) return false;
    if (members_++ > 0) return true;
    Guarded([&] { transfer.sink->Start(); });
    if (transfer.sink->TakesRaw(transfer.source->table())) transfer.source->AllowRaw();
    return true;
  }

  std::optional<Slice> Next(Source& source, Job& job, int64_t& number) {
    const std::scoped_lock lock(mutex_);
    job.ThrowIfCancelled();
    std::optional<Slice> slice;
    if (!exhausted_) Guarded([&] { slice = source.NextSlice(); });
    exhausted_ = !slice;
    number = slices_++;
    return slice;
  }

  /// Keeps other threads away from a source or sink that has failed.
  void Guarded(const std::function<void()>& step) {
    exhausted_ = true;
    step();
    exhausted_ = false;
  }

  void End(Transfer& transfer) {
    const int64_t unread = transfer.source->Finish();
    Staged& staged = transfer.staged = transfer.sink->Finish();
    if (staged.rows + staged.rejected != rows_) {
      throw Error(fmt::format("read {} rows from {}, but {} took {}", rows_.load(),
                              transfer.source->label(), transfer.sink->label(), staged.rows),
                  "look for a trigger or rule on the target that drops rows");
    }
    staged.rejected += unread;
  }

  std::mutex mutex_;
  bool exhausted_ = false;
  int64_t slices_ = 0;
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<int> members_ = 0;
  std::atomic<int64_t> rows_ = 0;
};

}  // namespace

void Pump(std::span<Transfer> transfers, Job& job) {
  std::vector<int64_t> weights;
  for (const Transfer& transfer : transfers) {
    job.progress().total += weights.emplace_back(transfer.source->weight());
  }
  Throttle throttle(job);
  std::vector<Crew> crews(transfers.size());
  RunSideBySide(job.limits().jobs, job, [&](size_t) {
    for (size_t i = 0; i < crews.size(); ++i) {
      const bool small = crews.size() > 1 && weights[i] < kSmallTableBytes;
      if (crews[i].Claim() || !small) crews[i].Work(transfers[i], job, throttle);
    }
  });
}

void RunSideBySide(size_t count, Job& job, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto run = [&] {
    try {
      for (size_t i = 0; (i = next++) < count;) {
        job.ThrowIfCancelled();
        work(i);
      }
    } catch (...) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
      job.Cancel();
    }
  };
  {
    std::vector<std::jthread> others;
    while (others.size() + 1 < std::min<size_t>(count, job.limits().jobs)) others.emplace_back(run);
    run();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace caravan
