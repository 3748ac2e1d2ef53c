#include "service/engine/engine.h"

#include <fmt/format.h>

#include "service/engine/metrics.h"
#include "service/engine/timetable.h"
#include "service/engine/watcher.h"
#include "service/state/adapting.h"
#include "service/state/events.h"
#include "service/state/lists.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using Reason = Refusal::Reason;

int64_t QueueOrder(const Books& books, const RestoreOrder& order, Errand errand) {
  const int64_t table = RequireTable(books, order.store, order.table);
  const TableName name = NameOfTable(books, table);
  if (!books.config.TargetsOf(order.store, name).contains(order.target)) {
    throw Refusal(
        Reason::kInvalid, fmt::format("no [[mirror]] takes {} to that target", name.label()),
        "`caravan restore` writes to any database, and takes a stream's tables back together");
  }
  if (errand == Errand::kVersion && order.version != 0 &&
      !books.db.Find(
          "SELECT 1 FROM versions WHERE table_id = ?1 AND version = ?2 AND kind <> 'dropped'",
          {table, order.version})) {
    throw Refusal(Reason::kNotFound,
                  fmt::format("{} has no version {}", name.label(), order.version));
  }
  return Enqueue(books, {.kind = JobKind::kRestore,
                         .place = order.target,
                         .store = order.store,
                         .table = table,
                         .errand = errand,
                         .detail = errand == Errand::kVersion ? std::to_string(order.version) : "",
                         .cause = "request"});
}

/// So that a counter is there before its first increase.
void StartCounters(const Config& config, Tally& tally) {
  for (const Mirror& mirror : config.mirrors) tally.Add("events", {{"source", mirror.source}}, 0);
  for (const Queue& queue : config.queues) {
    for (const auto& [kind, limit] : queue.limits) {
      for (const char* const name : {"done", "retries", "failures", "rows", "bytes"})
        tally.Add(name, {{"kind", std::string(NameOf(kind))}, {"place", queue.place}}, 0);
    }
  }
}

class RunningEngine final : public Engine {
 public:
  RunningEngine(std::string path, const Limits& limits, const Log& log)
      : path_(std::move(path)), limits_(limits), shared_(Read(), log), workers_(shared_) {
    shared_.state.WriteDurably([](const Books& books) {
      RequeueRunning(books);
      AdaptToConfig(books);
    });
    Adapt();
    dispatcher_.emplace(shared_);
    timetable_.emplace(shared_, *dispatcher_, workers_);
  }

  ~RunningEngine() override {
    dispatcher_->Stop();
    for (const auto& [name, kept] : shared_.stores.all()) kept->job.Cancel();
  }

  void Reload() override {
    std::string problem;
    try {
      const auto config = Read();
      const auto old = shared_.state.config();
      const auto fixed = [](const Config& each) {
        return std::tuple(each.state, each.endpoint.host, each.endpoint.port,
                          each.endpoint.tls_key.empty());
      };
      if (fixed(*config) != fixed(*old))
        throw Error(path_ +
                    ": it takes a restart to change listen or state, or to turn TLS on or off");
      shared_.stores.Reconfigure(*config, shared_.state);
      shared_.state.Reconfigure(config, AdaptToConfig);
      Adapt();
      dispatcher_->Wake();
      shared_.log.Info("reloaded");
    } catch (const std::exception& error) {
      shared_.stores.Reconfigure(*shared_.state.config(), shared_.state);
      problem = error.what();
      shared_.alerts.Raise("failure", "the configuration was not reloaded", {{"error", problem}});
    }
    const std::scoped_lock lock(mutex_);
    config_error_ = problem;
  }

  [[nodiscard]] std::shared_ptr<const Endpoint> endpoint() const override {
    const auto config = shared_.state.config();
    return {config, &config->endpoint};
  }

  Accepted Submit(const Event& given, const std::string& actor) override {
    const Event event = Normalize(given);
    Accepted accepted;
    Change([&](const Books& books) {
      accepted.is_new = Accept(books, event);
      accepted.view = service::GetEvent(books, event.id);
    });
    if (!accepted.is_new) return accepted;
    shared_.tally.Add("events", {{"source", event.source}}, 1);
    shared_.log.Info("event accepted", {{"token", actor},
                                        {"event", event.id},
                                        {"place", event.source},
                                        {"table", event.table},
                                        {"job", accepted.view.backup.job}});
    return accepted;
  }

  EventView GetEvent(const std::string& id) override {
    EventView view = Ask(service::GetEvent, id);
    AddOutages(view);
    return view;
  }

  Page<EventView> ListEvents(const EventFilter& filter, const Paging& paging) override {
    Page<EventView> page = Ask(service::ListEvents, filter, paging);
    for (EventView& view : page.items) AddOutages(view);
    return page;
  }

  JobView GetJob(int64_t id) override {
    JobView job = Ask(service::GetJob, id);
    AddNews(job);
    return job;
  }

  Page<JobView> ListJobs(const JobFilter& filter, const Paging& paging) override {
    Page<JobView> page = Ask(service::ListJobs, filter, paging);
    for (JobView& job : page.items) AddNews(job);
    return page;
  }

  JobView Retry(int64_t id, const std::string& actor) override {
    return Act("job retried", actor, [&](const Books& books) {
      RetryJob(books, id);
      return id;
    });
  }

  JobView Cancel(int64_t id, const std::string& actor) override {
    return Act("job cancelled", actor, [&](const Books& books) {
      if (!CancelJob(books, id)) dispatcher_->Cancel(id);
      return id;
    });
  }

  std::vector<QueueView> ListQueues() override { return Ask(service::ListQueues); }

  QueueView ChangeQueue(const std::string& name, const QueueChange& change,
                        const std::string& actor) override {
    QueueView view;
    Change([&](const Books& books) {
      service::ChangeQueue(books, name, change);
      for (QueueView& queue : service::ListQueues(books)) {
        if (queue.name == name) view = std::move(queue);
      }
    });
    Log::Fields fields = {{"token", actor},
                          {"queue", name},
                          {"paused", view.paused},
                          {"priority", int64_t{view.priority}}};
    for (const QueueView::Lane& lane : view.lanes)
      fields.emplace_back(NameOf(lane.kind), int64_t{lane.limit});
    shared_.log.Info("queue changed", fields);
    return view;
  }

  Overview GetOverview(std::chrono::seconds period) override {
    Overview overview = Ask(service::GetOverview, period);
    overview.targets = ListAllTargets(shared_, workers_);
    overview.started = started_;
    const std::scoped_lock lock(mutex_);
    overview.config_error = config_error_;
    return overview;
  }

  TablePage ListTables(const TableFilter& filter, const Paging& paging) override {
    return Ask(service::ListTables, filter, paging);
  }

  ChainView GetChain(const std::string& store, const std::string& table, int64_t before,
                     int limit) override {
    return Ask(service::GetChain, store, table, before, limit);
  }

  JobView Restore(const RestoreOrder& order, const std::string& actor) override {
    return Act(order.version == 0 ? "restore of the latest version ordered"
                                  : fmt::format("restore of version {} ordered", order.version),
               actor,
               [&](const Books& books) { return QueueOrder(books, order, Errand::kVersion); });
  }

  JobView Resume(const RestoreOrder& order, const std::string& actor) override {
    return Act("table resumed", actor,
               [&](const Books& books) { return QueueOrder(books, order, Errand::kResume); });
  }

  std::vector<WorkerView> ListWorkers() override { return workers_.List(); }
  std::vector<FindingView> ListFindings() override { return Ask(service::ListFindings); }
  Page<GuardActionView> ListGuardActions(const Paging& paging) override {
    return Ask(service::ListGuardActions, paging);
  }
  std::vector<Metric> ListMetrics() override { return GatherMetrics(*this, shared_.tally); }
  std::string Ailment() override { return shared_.state.ailment(); }

 private:
  [[nodiscard]] std::shared_ptr<const Config> Read() const {
    return std::make_shared<const Config>(ReadConfig(path_, limits_));
  }

  /// Fits what runs to the state file's configuration.
  void Adapt() {
    const auto config = shared_.state.config();
    shared_.stores.Reconfigure(*config, shared_.state);
    shared_.outages.Reset(*config);
    StartCounters(*config, shared_.tally);
    const auto stores = shared_.stores.all();
    std::erase_if(watchers_, [&](const auto& watcher) {
      return !stores.contains(watcher.first) ||
             stores.at(watcher.first).get() != &watcher.second.kept();
    });
    for (const auto& [name, kept] : stores)
      watchers_.try_emplace(name, shared_, name, kept).first->second.Wake();
    workers_.Reconfigure(*config);
  }

  template <typename Answer, typename... Parameters, typename... Arguments>
  Answer Ask(Answer (*ask)(const Books&, Parameters...), const Arguments&... arguments) {
    Answer answer;
    shared_.state.Read([&](const Books& books) { answer = ask(books, arguments...); });
    return answer;
  }

  void Change(const StateFile::Work& work) {
    try {
      shared_.state.WriteDurably(work);
    } catch (const Refusal&) {
      throw;
    } catch (const Error& error) {
      shared_.log.Fail("a request cannot be recorded", {{"error", std::string(error.what())}});
      throw Refusal(Reason::kBusy, error.what(), "send it again later");
    }
    dispatcher_->Wake();
  }

  JobView Act(const std::string& what, const std::string& actor,
              const std::function<int64_t(const Books&)>& act) {
    JobView job;
    Change([&](const Books& books) { job = service::GetJob(books, act(books)); });
    shared_.log.Info(
        what, {{"token", actor}, {"job", job.id}, {"place", job.place}, {"table", job.table}});
    return job;
  }

  [[nodiscard]] std::string OutageOf(const std::string& place, const std::string& store) const {
    const std::string error = shared_.outages.ErrorOf(store);
    return error.empty() ? shared_.outages.ErrorOf(place) : error;
  }

  void AddOutages(EventView& view) const {
    const auto add = [&](Step& step) {
      if (step.state == State::kQueued && step.error.empty())
        step.error = OutageOf(step.place, view.store);
    };
    add(view.backup);
    std::ranges::for_each(view.targets, add);
    std::ranges::for_each(view.copies, add);
  }

  void AddNews(JobView& job) {
    if (job.state == State::kRunning) dispatcher_->AddProgress(job);
    if (job.state == State::kQueued && job.error.empty())
      job.error = OutageOf(job.place, job.store);
  }

  std::string path_;
  Limits limits_;
  Time started_ = Now();
  std::mutex mutex_;
  std::string config_error_;
  // Each uses only those before it.
  Shared shared_;
  std::map<std::string, Watcher> watchers_;
  Workers workers_;
  std::optional<Dispatcher> dispatcher_;
  std::optional<Timetable> timetable_;
};

}  // namespace

std::unique_ptr<Engine> Engine::Start(const std::string& path, const Limits& limits,
                                      const Log& log) {
  return std::make_unique<RunningEngine>(path, limits, log);
}

}  // namespace caravan::service
