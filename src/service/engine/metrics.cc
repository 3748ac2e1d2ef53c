#include "service/engine/metrics.h"

#include <map>

namespace caravan::service {
namespace {

class Gauges {
 public:
  void Set(const std::string& name, const char* help, Tally::Labels labels, auto value) {
    Metric& metric = metrics_.try_emplace(name, "caravan_" + name, help).first->second;
    metric.samples.push_back({std::move(labels), static_cast<double>(value)});
  }

  std::vector<Metric> List() && {
    std::vector<Metric> list;
    list.reserve(metrics_.size());
    for (auto& [name, metric] : metrics_) list.push_back(std::move(metric));
    return list;
  }

 private:
  std::map<std::string, Metric> metrics_;
};

void AddOverview(const Overview& overview, Gauges& gauges) {
  gauges.Set("start_time_seconds", "When the service started", {},
             overview.started.time_since_epoch() / std::chrono::seconds(1));
  gauges.Set("config_ok", "0 if the last reload was refused", {}, overview.config_error.empty());
  gauges.Set("tables", "Tables in the stores", {}, overview.tables);
  gauges.Set("events_open", "Events that are queued or running", {}, overview.open_events);
  gauges.Set("events_failed", "Events that have failed", {}, overview.failed_events);
  gauges.Set("jobs_failed", "Failed jobs that nothing has taken over", {}, overview.failed_jobs);
  for (const TargetView& target : overview.targets) {
    const Tally::Labels labels = {{"target", target.name}};
    gauges.Set("target_lag_seconds", "The age of the oldest change that it lacks", labels,
               target.lag_seconds);
    gauges.Set("target_tables_behind", "Tables that it is behind on", labels, target.waiting);
    gauges.Set("target_tables_failed", "Tables that are held or have failed", labels,
               target.failed);
    gauges.Set("target_up", "0 while it cannot be reached", labels, target.error.empty());
  }
}

void AddQueue(const QueueView& queue, Gauges& gauges) {
  gauges.Set("queue_paused", "1 while it is paused", {{"queue", queue.name}}, queue.paused);
  for (const QueueView::Lane& lane : queue.lanes) {
    const Tally::Labels labels = {{"queue", queue.name}, {"kind", std::string(NameOf(lane.kind))}};
    gauges.Set("queue_depth", "Jobs that wait", labels, lane.waiting);
    gauges.Set("queue_running", "Jobs that run", labels, lane.running);
    gauges.Set("queue_limit", "How many runs it may have at once", labels, lane.limit);
  }
}

void AddWorker(const WorkerView& worker, Gauges& gauges) {
  const Tally::Labels labels = {{"kind", worker.kind}, {"name", worker.name}};
  gauges.Set("worker_up", "0 while it waits to be started again", labels,
             worker.state != "restarting");
  gauges.Set("worker_restarts_total", "Times that it was started again", labels, worker.restarts);
  if (!worker.store.empty())
    gauges.Set("worker_rows_total", "Rows that it has moved", labels, worker.rows);
  if (worker.lag_seconds)
    gauges.Set("worker_lag_seconds", "How far it is behind", labels, *worker.lag_seconds);
  if (worker.lag_messages)
    gauges.Set("worker_lag_messages", "Offsets that are not archived", labels,
               *worker.lag_messages);
  if (worker.retained_wal_bytes)
    gauges.Set("retained_wal_bytes", "The log that its slot keeps at the source", labels,
               *worker.retained_wal_bytes);
}

}  // namespace

std::vector<Metric> GatherMetrics(Service& service, Tally& tally) {
  Gauges gauges;
  AddOverview(service.GetOverview(std::chrono::minutes(1)), gauges);
  for (const QueueView& queue : service.ListQueues()) AddQueue(queue, gauges);
  for (const WorkerView& worker : service.ListWorkers()) AddWorker(worker, gauges);
  std::map<Tally::Labels, int64_t> findings;
  for (const FindingView& finding : service.ListFindings())
    ++findings[{
        {"place", finding.place}, {"check", finding.check}, {"severity", finding.severity}}];
  for (const auto& [labels, count] : findings)
    gauges.Set("doctor_findings", "What the doctor's last run found", labels, count);

  std::vector<Metric> metrics = std::move(gauges).List();
  const auto count = [&](const char* tallied, const std::string& name, const char* help) {
    metrics.push_back({"caravan_" + name, help, true, tally.Samples(tallied)});
  };
  count("events", "events_total", "Events that were accepted");
  count("done", "jobs_done_total", "Jobs that were done");
  count("retries", "job_retries_total", "Attempts that failed, and were to be made again");
  count("failures", "job_failures_total", "Jobs that gave up");
  count("rows", "rows_total", "Rows that jobs have moved");
  count("bytes", "bytes_total", "Bytes of store files that jobs have written, read or deleted");
  count("guard", "guard_actions_total", "Sessions that broke a rule");
  for (Metric& metric : metrics) metric.is_counter = metric.name.ends_with("_total");
  return metrics;
}

}  // namespace caravan::service
