#include "service/api/documents.h"

#include <nlohmann/json.hpp>

#include "core/or_null.h"

namespace caravan::service::api {
namespace {

using caravan::OrNull;
Json OrNull(int64_t number) { return number == 0 ? Json() : Json(number); }
Json OrNull(const std::optional<Time>& time) { return time ? Json(FormatTime(*time)) : Json(); }

template <typename Item>
Json Each(const std::vector<Item>& items, Json (*describe)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

template <typename Item>
Json DescribePage(const char* name, const Page<Item>& page, Json (*describe)(const Item&)) {
  return {{name, Each(page.items, describe)}, {"next", OrNull(page.next)}};
}

Json DescribeDiff(const Event::Diff& diff) {
  return {{"table", diff.table},
          {"column", diff.column},
          {"value", diff.value},
          {"previous", OrNull(diff.previous)},
          {"valid", diff.valid},
          {"key", diff.key},
          {"delete_filter", OrNull(diff.delete_filter)},
          {"rows", OrNull(diff.rows)}};
}

Json DescribeStep(const Step& step) {
  return {{"name", step.place},
          {"state", NameOf(step.state)},
          {"job", OrNull(step.job)},
          {"finished", OrNull(step.finished)},
          {"error", OrNull(step.error)}};
}

Json DescribeEvent(const EventView& view) {
  const Event& event = view.event;
  return {{"id", event.id},
          {"state", NameOf(view.state)},
          {"source", event.source},
          {"table", event.table},
          {"partitions", event.partitions},
          {"diff", event.diff ? DescribeDiff(*event.diff) : Json()},
          {"queue", OrNull(event.queue)},
          {"store", view.store},
          {"version", OrNull(view.version)},
          {"accepted", FormatTime(view.accepted)},
          {"finished", OrNull(view.finished)},
          {"error", OrNull(view.error)},
          {"backup", DescribeStep(view.backup)},
          {"targets", Each(view.targets, DescribeStep)},
          {"copies", Each(view.copies, DescribeStep)}};
}

Json DescribeJob(const JobView& job) {
  return {{"id", job.id},
          {"kind", NameOf(job.kind)},
          {"state", NameOf(job.state)},
          {"open", job.is_open},
          {"queue", job.queue},
          {"place", job.place},
          {"store", job.store},
          {"table", OrNull(job.table)},
          {"cause", job.cause},
          {"outcome", OrNull(job.outcome)},
          {"events", job.events},
          {"version", OrNull(job.version)},
          {"rows", job.rows},
          {"bytes", job.bytes},
          {"progress", OrNull(job.progress)},
          {"attempts", job.attempts},
          {"created", FormatTime(job.created)},
          {"started", OrNull(job.started)},
          {"finished", OrNull(job.finished)},
          {"retry_at", OrNull(job.retry_at)},
          {"error", OrNull(job.error)},
          {"hint", OrNull(job.hint)}};
}

Json DescribeLane(const QueueView::Lane& lane) {
  return {{"kind", NameOf(lane.kind)},
          {"limit", lane.limit},
          {"running", lane.running},
          {"waiting", lane.waiting}};
}

Json DescribeQueue(const QueueView& queue) {
  return {{"name", queue.name},
          {"place", queue.place},
          {"priority", queue.priority},
          {"paused", queue.paused},
          {"lanes", Each(queue.lanes, DescribeLane)}};
}

Json DescribeTarget(const TargetView& target) {
  return {{"name", target.name},
          {"kind", target.is_store ? "store" : "database"},
          {"lag_seconds", target.lag_seconds},
          {"late", target.is_late},
          {"waiting", target.waiting},
          {"failed", target.failed},
          {"paused", target.paused},
          {"error", OrNull(target.error)}};
}

Json DescribeThroughput(const Throughput& step) {
  return {{"time", FormatTime(step.time)},     {"events", step.events},
          {"backup_rows", step.backup_rows},   {"backup_bytes", step.backup_bytes},
          {"restore_rows", step.restore_rows}, {"restore_bytes", step.restore_bytes},
          {"copy_bytes", step.copy_bytes},     {"failures", step.failures}};
}

Json DescribeReplica(const TableView::Target& target) {
  return {{"name", target.name},
          {"state", target.state},
          {"applied", OrNull(target.applied)},
          {"lag_seconds", target.lag_seconds},
          {"error", OrNull(target.error)}};
}

Json DescribeLink(const Link& link) {
  return {{"version", link.version},
          {"time", FormatTime(link.time)},
          {"kind", link.kind},
          {"base", link.is_base},
          {"rows", link.rows},
          {"bytes", link.bytes},
          {"diff_value", OrNull(link.diff_value)}};
}

Json DescribeTable(const TableView& table, const std::vector<Link>& links) {
  return {{"store", table.store},
          {"table", table.table},
          {"version", OrNull(table.version)},
          {"links", table.links},
          {"dropped", table.dropped},
          {"targets", Each(table.targets, DescribeReplica)},
          {"chain", Each(links, DescribeLink)}};
}

Json DescribeListedTable(const TableView& table) { return DescribeTable(table, table.recent); }

Json DescribeWorker(const WorkerView& worker) {
  return {{"kind", worker.kind},
          {"name", worker.name},
          {"state", worker.state},
          {"since", FormatTime(worker.since)},
          {"source", worker.source},
          {"store", OrNull(worker.store)},
          {"targets", Each(worker.targets, DescribeTarget)},
          {"restarts", worker.restarts},
          {"rows", worker.rows},
          {"lag_seconds", OrNull(worker.lag_seconds)},
          {"lag_messages", OrNull(worker.lag_messages)},
          {"retained_wal_bytes", OrNull(worker.retained_wal_bytes)},
          {"retry_at", OrNull(worker.retry_at)},
          {"error", OrNull(worker.error)}};
}

Json DescribeFinding(const FindingView& finding) {
  return {{"place", finding.place},
          {"check", finding.check},
          {"object", finding.object},
          {"severity", finding.severity},
          {"evidence", finding.evidence},
          {"fix", finding.fix},
          {"since", FormatTime(finding.since)}};
}

Json DescribeGuardAction(const GuardActionView& action) {
  return {{"time", FormatTime(action.time)},
          {"place", action.place},
          {"rule", action.rule},
          {"action", action.action},
          {"applied", action.applied},
          {"pid", action.pid},
          {"role", action.role},
          {"reason", action.reason}};
}

}  // namespace

Response Show(const Caller& caller) {
  return JsonResponse(
      {{"name", caller.name}, {"role", caller.is_operator ? "operator" : "read-only"}});
}

Response Show(const Overview& overview, const std::string& ailment) {
  return JsonResponse({{"started", FormatTime(overview.started)},
                       {"error", OrNull(ailment)},
                       {"config_error", OrNull(overview.config_error)},
                       {"targets", Each(overview.targets, DescribeTarget)},
                       {"tables", overview.tables},
                       {"open_events", overview.open_events},
                       {"failed_events", overview.failed_events},
                       {"queued_jobs", overview.queued_jobs},
                       {"running_jobs", overview.running_jobs},
                       {"failed_jobs", overview.failed_jobs},
                       {"step_seconds", overview.step_seconds},
                       {"throughput", Each(overview.throughput, DescribeThroughput)}});
}

Response Show(const EventView& event) { return JsonResponse(DescribeEvent(event)); }

Response Show(const Page<EventView>& events) {
  return JsonResponse(DescribePage("events", events, DescribeEvent));
}

Response Show(const JobView& job) { return JsonResponse(DescribeJob(job)); }

Response Show(const Page<JobView>& jobs) {
  return JsonResponse(DescribePage("jobs", jobs, DescribeJob));
}

Response Show(const QueueView& queue) { return JsonResponse(DescribeQueue(queue)); }

Response Show(const std::vector<QueueView>& queues) {
  return JsonResponse({{"queues", Each(queues, DescribeQueue)}});
}

Response Show(const TablePage& tables) {
  Json document = DescribePage("tables", tables, DescribeListedTable);
  document["total"] = tables.total;
  return JsonResponse(document);
}

Response Show(const ChainView& chain) {
  Json document = DescribeTable(chain.table, chain.links);
  document["has_earlier"] = chain.has_earlier;
  return JsonResponse(document);
}

Response Show(const std::vector<WorkerView>& workers) {
  return JsonResponse({{"workers", Each(workers, DescribeWorker)}});
}

Response Show(const std::vector<FindingView>& findings) {
  return JsonResponse({{"findings", Each(findings, DescribeFinding)}});
}

Response Show(const Page<GuardActionView>& actions) {
  return JsonResponse(DescribePage("actions", actions, DescribeGuardAction));
}

}  // namespace caravan::service::api
