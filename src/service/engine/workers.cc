#include "service/engine/workers.h"

#include <fmt/format.h>

#include <algorithm>

#include "service/engine/duties.h"
#include "service/engine/routine.h"

namespace caravan::service {

using namespace std::chrono_literals;

class Worker {
 public:
  Worker(Shared& shared, std::shared_ptr<const WorkerEntry> entry)
      : shared_(shared),
        entry_(std::move(entry)),
        label_(fmt::format("{} {}", entry_->kind, entry_->name)),
        view_{.kind = entry_->kind,
              .name = entry_->name,
              .state = "running",
              .source = entry_->source,
              .store = entry_->store,
              .since = Now()},
        worker_(shared.log, label_, std::bind_front(&Worker::Work, this)),
        observer_(shared.log, "watching " + label_, std::bind_front(&Worker::Watch, this)) {}

  [[nodiscard]] const WorkerEntry& entry() const { return *entry_; }

  /// Lets several wind down at once.
  void AskToStop() { ending_.request_stop(); }

  WorkerView view() {
    const std::scoped_lock lock(mutex_);
    WorkerView view = view_;
    if (job_ != nullptr) view.rows += job_->progress().rows;
    if (view.state == "running" && !hindrance_.empty()) view.error = hindrance_;
    return view;
  }

 private:
  static constexpr auto kLongestBackOff = 1min;
  static constexpr auto kSteadyAfter = 1min;

  [[nodiscard]] Log::Fields fields() const {
    return {{"worker", label_}, {"place", entry_->source}};
  }

  std::chrono::microseconds Work(const std::stop_token& /*stop*/) {
    if (ending_.stop_requested()) return 1h;
    Job job(entry_->limits);
    const std::stop_callback cancel(ending_.get_token(), [&job] { job.Cancel(); });
    job.LogTo([this](const std::string& line) { shared_.log.Info(line, fields()); });
    const Time start = Begin(job);
    std::optional<Time> next;
    Error failure("it has ended by itself");
    try {
      next = PerformDuty(shared_, *entry_, job);
    } catch (const Error& error) {
      failure = error;
    } catch (const std::exception& error) {
      failure = Error(error.what());
    }

    const std::scoped_lock lock(mutex_);
    view_.rows += std::exchange(job_, nullptr)->progress().rows;
    view_.since = Now();
    if (next || view_.since - start > kSteadyAfter) failures_ = 0;
    if (next || ending_.stop_requested()) {
      view_.state = "waiting";
      view_.error.clear();
    } else {
      view_.state = "restarting";
      view_.error = failure.what() + Clause("; {}", failure.hint());
      next = view_.since + shared_.state.config()->BackOff(++failures_, kLongestBackOff);
      Complain(view_.error, failures_ == 1);
    }
    view_.retry_at = next;
    return next ? *next - view_.since : 1h;
  }

  Time Begin(Job& job) {
    const std::scoped_lock lock(mutex_);
    if (view_.state == "restarting") ++view_.restarts;
    job_ = &job;
    view_.state = "running";
    view_.retry_at.reset();
    return view_.since = Now();
  }

  void Complain(const std::string& error, bool is_new) {
    Log::Fields all = fields();
    all.emplace_back("error", error);
    if (!is_new) return shared_.log.Warn(label_ + " has failed again", all);
    shared_.alerts.Raise("failure", label_ + " has failed", all);
  }

  std::chrono::microseconds Watch(const std::stop_token& /*stop*/) {
    if (entry_->store.empty() || ending_.stop_requested()) return 1h;
    const Time start = Now();
    Job job(entry_->limits);
    const std::stop_callback cancel(ending_.get_token(), [&job] { job.Cancel(); });
    WorkerView seen;
    const std::string hindrance = Observe(shared_, *entry_, seen, job);

    const std::scoped_lock lock(mutex_);
    view_.targets = std::move(seen.targets);
    view_.lag_seconds = seen.lag_seconds;
    view_.lag_messages = seen.lag_messages;
    view_.retained_wal_bytes = seen.retained_wal_bytes;
    if (std::exchange(hindrance_, hindrance).empty() && !hindrance.empty() && failures_ == 0 &&
        !ending_.stop_requested()) {
      Complain(hindrance, true);
    }
    if (view_.state == "running" && Now() - view_.since > kSteadyAfter) view_.error.clear();
    return std::clamp<std::chrono::microseconds>(50 * (Now() - start), 1s, 15s);
  }

  Shared& shared_;
  std::shared_ptr<const WorkerEntry> entry_;
  std::string label_;
  std::stop_source ending_;
  std::mutex mutex_;
  WorkerView view_;
  Job* job_ = nullptr;
  int64_t failures_ = 0;   // In a row.
  std::string hindrance_;  // That it outlasts by itself.
  Routine worker_;
  Routine observer_;
};

Workers::~Workers() {
  for (const auto& worker : workers_) worker->AskToStop();
}

void Workers::Reconfigure(const Config& config) {
  std::vector<std::shared_ptr<Worker>> old = workers_;
  const auto has_signature = [](const WorkerEntry& entry, const auto& other) {
    return entry.kind == other.kind && entry.signature == other.signature;
  };
  std::erase_if(old, [&](const auto& worker) {
    return std::ranges::any_of(
        config.workers, [&](const auto& entry) { return has_signature(*entry, worker->entry()); });
  });
  for (const auto& worker : old) {
    worker->AskToStop();
    const std::scoped_lock lock(mutex_);
    std::erase(workers_, worker);
  }
  old.clear();  // Its successor needs its slot.

  std::string doctors = " ";
  for (const auto& entry : config.workers) {
    if (entry->kind == "doctor") doctors += entry->name + ' ';
    if (std::ranges::any_of(
            workers_, [&](const auto& worker) { return has_signature(*entry, worker->entry()); }))
      continue;
    const std::scoped_lock lock(mutex_);
    workers_.push_back(std::make_shared<Worker>(shared_, entry));
  }
  shared_.state.Write([&](const Books& books) {
    books.db.Run("DELETE FROM findings WHERE instr(?1, ' ' || worker || ' ') = 0", {doctors});
  });
}

std::vector<WorkerView> Workers::List() const {
  const std::scoped_lock lock(mutex_);
  std::vector<WorkerView> views;
  views.reserve(workers_.size());
  for (const auto& worker : workers_) views.push_back(worker->view());
  return views;
}

}  // namespace caravan::service
