#include "archive/intake/intake.h"

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "archive/intake/keeper.h"
#include "archive/intake/shift.h"
#include "core/table.h"
#include "delta/state.h"

namespace caravan::archive::intake {
namespace {

using namespace std::chrono_literals;

/// How long the last commit may take once a stop is asked for.
constexpr auto kGrace = 20s;
/// A run that is meant to end gives up after an outage this long.
constexpr auto kLongestOutage = 15min;

Settings SettingsOf(const Request& request, const Origin& origin) {
  Settings settings{.cluster_id = origin.cluster_id(),
                    .topic = origin.topic().name,
                    .topic_id = origin.topic().id,
                    .format = request.rules.raw ? "raw" : "json",
                    .time_field = request.rules.time_field,
                    .source = request.source.address.label(),
                    .min_keep = request.min_keep};
  std::set<std::string> filter;
  for (const auto& [name, value] : request.rules.fields) {
    filter.insert(fmt::format("--match {}={}", name, value));
  }
  for (const auto& [name, value] : request.rules.headers) {
    filter.insert(fmt::format("--match-header {}={}", name, value));
  }
  settings.filter.assign(filter.begin(), filter.end());
  for (const std::string& name : request.sort_by)
    settings.sort_by.push_back(ColumnName(ParsePath(name)));
  return settings;
}

std::unique_ptr<Archive> OpenArchive(storage::Folder& folder, const Request& request,
                                     const Origin& origin) {
  arrow::FieldVector columns = OwnColumns();
  columns.insert(columns.end(), request.declared.begin(), request.declared.end());
  auto archive = Archive::OpenToWrite(folder, SettingsOf(request, origin), columns);
  if (request.declared.empty()) return archive;
  const auto schema = archive->AddColumns(request.declared, kMaxColumns);
  for (const auto& column : request.declared) {
    const auto found = schema->GetFieldByName(column->name());
    if (found && IsSameColumn(*found, *column)) continue;
    throw Error(fmt::format("the archive already has column {}, and not as --schema says",
                            Excerpt(column->name())),
                "a column keeps its type; correct --schema, or start a new archive");
  }
  return archive;
}

/// The same for all who write to one archive, and for nobody else.
std::string GroupOf(const Request& request, const Archive& archive) {
  if (!request.group.empty()) return request.group;
  const kafka::Properties& properties = request.source.properties;
  if (const auto given = properties.find("group.id"); given != properties.end())
    return given->second;
  std::string id;
  archive.Inspect([&](const delta::State& state) { id = state.metadata.id; });
  return fmt::format("caravan-archive-{}-{}", request.source.address.topics, id.substr(0, 8));
}

/// Fixes where all partitions begin, in one commit. One that is added later begins at 0.
void Begin(Archive& archive, Origin& origin, const Edges& edges, std::optional<Time> from) {
  if (!archive.positions().empty()) return;
  Delivery delivery;
  for (const auto& [partition, start] : origin.Starts(edges, from)) {
    const int64_t end = std::max(edges.readable.at(partition), start);
    delivery.advances.push_back({.partition = partition,
                                 .from = start,
                                 .to = start,
                                 .end = end,
                                 .as_of = start == end ? edges.time : from.value_or(Time())});
  }
  archive.Deliver(delivery);  // If another process was quicker, its choice stands.
}

/// How many offsets the archive lacks.
int64_t Backlog(const Archive& archive, const Offsets& goal) {
  Positions positions = archive.positions();
  int64_t backlog = 0;
  for (const auto& [partition, end] : goal)
    backlog += std::max(end - positions[partition].next, 0L);
  return backlog;
}

/// Works one shift after another, as the group deals out the partitions.
class Archiver {
 public:
  Archiver(const Post& post, const Offsets* goal) : post_(post), goal_(goal) {}

  void Run() {
    for (int64_t finished = 0;;) {
      post_.asked.ThrowIfCancelled();
      const kafka::Membership::Share share = post_.membership.share();
      post_.membership.Accept(share.edition);
      if (share.edition == finished) {
        // It waits for a share, or for the others to catch up with theirs.
        const bool waits_for_others = finished > 0 && goal_ != nullptr;
        if (waits_for_others && IsCaughtUp()) return;
        post_.asked.Sleep(finished > 0 ? 250ms : 2ms);
      } else if (share.partitions.empty() || Work(share) == ShiftEnd::kCaughtUp) {
        finished = share.edition;
      }
    }
  }

 private:
  bool IsCaughtUp() {
    if (Backlog(post_.archive, *goal_) == 0) return true;
    post_.storage_patience.WithStorage([&] { post_.archive.Refresh(); });
    return Backlog(post_.archive, *goal_) == 0;
  }

  ShiftEnd Work(const kafka::Membership::Share& share) {
    post_.storage_patience.WithStorage([&] { post_.archive.Refresh(); });
    const Positions positions = post_.archive.positions();
    Edges edges;
    Delivery mending;
    post_.kafka_patience.WithKafka([&] {
      edges = post_.origin.Look();
      mending.advances =
          post_.origin.Reconcile(share.partitions, positions, edges, post_.request.accept_gaps);
    });
    if (!mending.advances.empty()) {
      Mend(mending);
      return ShiftEnd::kChanged;
    }
    if (gone_) throw Error(*gone_, kStartAnew);
    if (goal_ == nullptr) {
      post_.work.Log(fmt::format("archiving partitions {} of topic {}",
                                 fmt::join(share.partitions, ", "), post_.origin.topic().name));
    }
    try {
      return WorkShift(post_, share, positions, std::move(edges), goal_);
    } catch (const kafka::OffsetGone& error) {
      // The next round names what retention took. If it took nothing, the log was cut.
      gone_ = fmt::format("the log was truncated: {}", error.what());
      return Work(share);
    }
  }

  void Mend(Delivery& mending) {
    gone_.reset();
    Receipt receipt;
    post_.storage_patience.WithStorage([&] { receipt = post_.archive.Deliver(mending); });
    if (!receipt.committed()) return;
    for (const Advance& advance : mending.advances) {
      if (!advance.lost_until) continue;
      post_.report.gaps.emplace(advance.partition, Gap{advance.from, advance.to});
      post_.work.Log(fmt::format("recorded a gap in {}: offsets {} to {} are lost",
                                 post_.origin.Label(advance.partition), advance.from,
                                 advance.to - 1));
    }
  }

  const Post& post_;
  const Offsets* goal_;
  std::optional<std::string> gone_;
};

/// Cancels `work` once `asked` has been cancelled for the time that `grace` then gives.
std::jthread CancelAfter(Job& asked, Job& work, const std::atomic<std::chrono::seconds>& grace) {
  return std::jthread([&](const std::stop_token& done) {
    Job either(asked, {});
    const std::stop_callback wake(done, [&either] { either.Cancel(); });
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    never.wait(lock, either.stop_token(), [] { return false; });
    never.wait_for(lock, done, grace.load(), [] { return false; });
    work.Cancel();
  });
}

}  // namespace

Report Run(const Request& request, Job& job) {
  Job work(job.limits());
  work.LogTo([&job](const std::string& line) { job.Log(line); });
  std::atomic<std::chrono::seconds> grace = 0s;
  const std::jthread canceller = CancelAfter(job, work, grace);

  const Spool trial(request.spool_folder);
  const auto folder = storage::Folder::Open(request.place, work.stop_token());
  Origin origin(request.source, work);
  const auto archive = OpenArchive(*folder, request, origin);
  Report report{.group = GroupOf(request, *archive)};
  std::optional<kafka::Membership> membership(std::in_place, request.source, origin.topic().name,
                                              report.group);
  const Edges edges = origin.Look();
  Begin(*archive, origin, edges, request.from);
  job.progress().total = Backlog(*archive, edges.readable);

  const bool ends = request.until_caught_up;
  const auto limit = ends ? std::optional<std::chrono::seconds>(kLongestOutage) : std::nullopt;
  const Patience kafka_patience(job, limit);
  const Patience storage_patience(job, ends && !folder->is_remote() ? 0s : limit);
  // A short run seals once, at its end.
  Keeper keeper(request.place, request.sealing, ends ? 1min : 0min, job,
                Budget(job.limits()).sealing);
  const Post post{request,          origin, *archive, *membership, kafka_patience,
                  storage_patience, job,    work,     report};
  grace = kGrace;
  try {
    Archiver(post, ends ? &edges.readable : nullptr).Run();
  } catch (const Error& error) {
    if (ends || error.kind() != ErrorKind::kCancelled) throw;
  }
  membership.reset();
  report.sealed = keeper.Stop();
  if (!ends) return report;

  for (const auto& [partition, offset] : edges.readable) {
    if (offset < edges.written.at(partition)) job.Note(origin.DescribeHold(partition, offset));
  }
  malloc_trim(0);  // Sealing may now have all the memory.
  report.sealed = keeper.Finish(request.seal_all, job.limits(), storage_patience);
  return report;
}

std::map<int, Gap> Plan(const Request& request, Job& job) {
  const auto folder = storage::Folder::Open(request.place, job.stop_token());
  Origin origin(request.source, job);
  Positions positions;
  if (const auto archive = Archive::Open(*folder)) {
    archive->RequireCompatible(SettingsOf(request, origin));
    positions = archive->positions();
  }
  const Edges edges = origin.Look();
  if (positions.empty()) {
    for (const auto& [partition, start] : origin.Starts(edges, request.from))
      positions[partition].next = start;
  }
  std::set<int> partitions;
  for (const auto& [partition, first] : edges.first) partitions.insert(partition);
  for (const Advance& advance :
       origin.Reconcile(partitions, positions, edges, request.accept_gaps)) {
    positions[advance.partition].next = advance.to;
  }
  std::map<int, Gap> plan;
  for (const auto& [partition, end] : edges.readable) {
    plan[partition] = {positions[partition].next, std::max(end, positions[partition].next)};
  }
  return plan;
}

}  // namespace caravan::archive::intake
