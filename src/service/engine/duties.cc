#include "service/engine/duties.h"

#include <algorithm>

#include "archive/status.h"
#include "core/seconds.h"
#include "follow/status.h"
#include "kafka/address.h"
#include "pg/url.h"
#include "replicate/kafka/source.h"
#include "replicate/postgres/retention.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using namespace std::chrono_literals;
namespace doctor = health::doctor;
namespace guard = health::guard;

void Replicate(const ReplicateEntry& entry, Job& job) {
  const std::unique_ptr<replicate::Capture> capture =
      kafka::IsKafkaUrl(entry.url)
          ? replicate::OpenKafkaCapture(entry.url, entry.kafka)
          : std::make_unique<replicate::wal::DatabaseCapture>(entry.url, entry.database);
  replicate::ReplicateReport report;
  replicate::Replicate(*capture, entry.request, report, job);
}

void NoteAction(Shared& shared, const WorkerEntry& entry, const guard::Event& event) {
  const std::string action(Name(event.action));
  const std::string outcome(Name(event.outcome));
  shared.log.Warn("a session has broken a rule", {{"place", entry.source},
                                                  {"rule", event.rule},
                                                  {"action", action},
                                                  {"outcome", outcome},
                                                  {"pid", int64_t{event.pid}},
                                                  {"role", event.role},
                                                  {"reason", event.reason},
                                                  {"error", event.error}});
  shared.tally.Add(
      "guard",
      {{"place", entry.source}, {"rule", event.rule}, {"action", action}, {"outcome", outcome}}, 1);
  shared.state.Write([&](const Books& books) {
    books.db.Run("INSERT INTO guard_actions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                 {event.time, entry.source, event.rule, action,
                  event.outcome == guard::Event::Outcome::kDone, event.pid, event.role,
                  event.reason + Clause("; {}", event.error)});
  });
}

void NoteFindings(const Books& books, const WorkerEntry& entry, const doctor::Report& report) {
  std::map<std::pair<std::string, std::string>, Time> earlier;
  for (const sqlite::Row& row : books.db.Query(
           "DELETE FROM findings WHERE worker = ?1 RETURNING name, object, since", {entry.name})) {
    earlier[{row.Text(0), row.Text(1)}] = row.When(2);
  }
  for (const doctor::Finding& finding : report.findings) {
    const Time since =
        earlier.try_emplace({finding.check, finding.object}, books.now).first->second;
    books.db.Run("INSERT INTO findings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                 {entry.name, entry.source, finding.check, finding.object, Name(finding.severity),
                  finding.evidence, finding.fix, since});
  }
}

/// For the list of tables, which shows each target's place.
void NotePositions(const Books& books, const std::string& store, const std::string& target,
                   const follow::TargetStatus& status) {
  for (const auto& [standing, latest, lag] : status.tables) {
    if (standing.source.empty()) continue;
    const bool is_behind = lag.count() > 0 || standing.is_stuck();
    books.db.Run(R"(
      INSERT INTO positions VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
      SET applied = ?3, condition = ?4, error = ?5, since = ?6
      WHERE (applied, condition, error, since IS NULL) <> (?3, ?4, ?5, ?6 IS NULL))",
                 {TableId(books, store, TableName::Parse(standing.source)), target,
                  standing.applied, NameOf(standing.condition), standing.problem,
                  is_behind ? std::optional(books.now - lag) : std::nullopt});
  }
}

TargetView Summarize(const std::string& name, const follow::TargetStatus& status,
                     const Config& config) {
  TargetView target{
      .name = name,
      .lag_seconds = Seconds(status.lag),
      .is_late = config.max_lags.contains(name) && status.lag > config.max_lags.at(name),
      .paused = !status.paused.empty(),
      .error = status.error};
  for (const follow::TableStatus& table : status.tables) {
    target.waiting += table.lag.count() > 0 || table.standing.is_stuck() ? 1 : 0;
    target.failed += table.standing.is_stuck() ? 1 : 0;
  }
  return target;
}

void ObserveTargets(Shared& shared, const WorkerEntry& entry,
                    std::span<const follow::TargetStatus> statuses, WorkerView& view) {
  shared.state.Write([&](const Books& books) {
    std::string names = " ";
    for (const std::string& name : entry.targets) {
      if (!books.config.places.contains(name)) continue;
      const std::string& url = books.config.places.at(name);
      const std::string label =
          kafka::IsKafkaUrl(url) ? kafka::Address::Parse(url).label() : pg::DescribeUrl(url);
      const auto status = std::ranges::find(statuses, label, &follow::TargetStatus::target);
      names += name + ' ';
      if (status == statuses.end()) {
        view.targets.push_back({.name = name, .error = "it does not follow the store"});
        continue;
      }
      NotePositions(books, entry.store, name, *status);
      view.targets.push_back(Summarize(name, *status, books.config));
      view.lag_seconds = std::max(view.lag_seconds.value_or(0), Seconds(status->lag));
    }
    books.db.Run(R"(
      DELETE FROM positions WHERE table_id IN (
        SELECT id FROM tables WHERE store = ?1 AND (dropped OR instr(?2, ' ' || target || ' ') = 0)
          AND id = table_id))",
                 {entry.store, names});
  });
}

std::string ObserveStream(Shared& shared, const WorkerEntry& entry, const std::string& source,
                          WorkerView& view, Job& job) {
  const auto kept = shared.stores.Get(entry.store);
  std::vector<follow::TargetStatus> statuses;
  if (!kept->store.Inspect(
          [&](const store::Store& store) { statuses = follow::FindStatus(store, {}, {}, job); }))
    return "";
  ObserveTargets(shared, entry, statuses, view);
  if (kafka::IsKafkaUrl(source)) return "";

  const auto store = kept->store.View({}, job);
  auto slots = replicate::wal::ListRetention(*store, "", job);
  std::string hindrance;
  // A slot grows most while nobody reads it, so the source itself is then asked.
  if (!slots.empty() && Now() - slots.front().measured > 15s) {
    try {
      slots = replicate::wal::ListRetention(*store, source, job);
    } catch (const Error& error) {
      hindrance = error.what();
    }
  }
  for (const auto& slot : slots)
    view.retained_wal_bytes = view.retained_wal_bytes.value_or(0) + slot.bytes;
  return hindrance;
}

std::string ObserveArchive(const WorkerEntry& entry, const archive::intake::Request& request,
                           WorkerView& view, Job& job) {
  const auto folder = storage::Folder::Open(request.place, job.stop_token());
  const auto archive = archive::Archive::Open(*folder);
  if (!archive) return "";
  const archive::Status status =
      ReadStatus(*archive, request.source.address.label(), entry.kafka_config, job);
  for (const auto& [number, partition] : status.partitions) {
    view.lag_messages = view.lag_messages.value_or(0) + partition.lag;
    view.lag_seconds = std::max(view.lag_seconds.value_or(0), Seconds(partition.delay));
  }
  if (!status.problems.empty()) return status.problems.front();
  return status.asked_kafka ? "" : entry.source + " does not answer";
}

}  // namespace

std::optional<Time> PerformDuty(Shared& shared, const WorkerEntry& entry, Job& job) {
  if (const auto* const stream = std::get_if<ReplicateEntry>(&entry.work)) {
    // Throws if the store has gone, where Replicate() would start a new one.
    shared.stores.Get(entry.store)->store.Inspect([](const store::Store&) {});
    Replicate(*stream, job);
  } else if (const auto* const archiving = std::get_if<ArchiveEntry>(&entry.work)) {
    archive::intake::Run(archiving->request, job);
  } else if (const auto* const guarding = std::get_if<guard::Options>(&entry.work)) {
    guard::Watch(*guarding, job,
                 [&](const guard::Event& event) { NoteAction(shared, entry, event); });
  } else {
    const auto& [options, schedule] = std::get<DoctorEntry>(entry.work);
    const doctor::Report report = doctor::Examine(options, job);
    shared.state.Write([&](const Books& books) { NoteFindings(books, entry, report); });
    return schedule.After(Now());
  }
  return std::nullopt;
}

std::string Observe(Shared& shared, const WorkerEntry& entry, WorkerView& view, Job& job) {
  try {
    if (const auto* const stream = std::get_if<ReplicateEntry>(&entry.work))
      return ObserveStream(shared, entry, stream->url, view, job);
    return ObserveArchive(entry, std::get<ArchiveEntry>(entry.work).request, view, job);
  } catch (const Error& error) {
    return error.kind() == ErrorKind::kCancelled ? "" : error.what();
  }
}

}  // namespace caravan::service
