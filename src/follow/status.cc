#include "follow/status.h"

#include <fmt/format.h>

#include <algorithm>

#include "follow/link.h"
#include "follow/pairing.h"
#include "follow/pauses.h"
#include "follow/report.h"
#include "pg/url.h"
#include "store/targets.h"

namespace caravan::follow {
namespace {

using warehouse::Found;
using warehouse::Marker;
using Condition = Standing::Condition;

Standing StandingOf(const store::Store& store, const Found& found) {
  const Marker& marker = *found.marker;
  Standing standing{
      .source = marker.source_name.label(), .table = found.name.label(), .applied = marker.version};
  const auto hold = [&](const std::string& problem) {
    standing.condition = Condition::kHeld;
    standing.problem = problem;
  };
  const auto entry = store.FindEntry(marker.source, marker.version);
  if (!found.exists) {
    hold("is missing");
  } else if (marker.held) {
    hold(marker.problem);
  } else if (found.is_reshaped()) {
    hold("no longer matches its definition");
  } else if (found.trust == Found::Trust::kWritten && marker.stop != Marker::Stop::kFed) {
    hold("has been written to locally");
  } else if (entry && entry->commit != marker.commit) {
    hold(fmt::format("has another version {} than this store, which has forked", marker.version));
  } else if (marker.stop == Marker::Stop::kPinned || marker.stop == Marker::Stop::kPaused) {
    standing.condition =
        marker.stop == Marker::Stop::kPinned ? Condition::kPinned : Condition::kPaused;
  } else if (!marker.problem.empty()) {
    standing.condition = Condition::kFailed;
    standing.problem = marker.problem;
  } else if (found.trust == Found::Trust::kSuspect && marker.stop != Marker::Stop::kFed) {
    standing.problem = "will be compared with the store, since something has happened to it";
  }
  return standing;
}

class Examiner {
 public:
  Examiner(const store::Store& store, const warehouse::TableChoice& choice, Job& job)
      : store_(store), has_choice_(!choice.tables.empty()), job_(job) {
    for (store::Head& head : store::Choose(store.state(), choice.tables, choice.excluded)) {
      chosen_[head.table] = std::move(head);
    }
  }

  TargetStatus Of(const store::Registration& registration) {
    const Report report = Report::Decode(registration.report);
    TargetStatus status{.target = registration.target,
                        .paused = report.paused,
                        .error = report.error,
                        .seen = registration.seen};
    for (const auto& [id, standing] : report.tables) Add(status, id, standing);
    if (report.tables.empty()) {
      for (const auto& [id, head] : chosen_) status.lag = std::max(status.lag, LagOf(head, 0));
    }
    return Finish(std::move(status));
  }

  TargetStatus Of(const std::string& url) {
    TargetStatus status{pg::DescribeUrl(url)};
    try {
      Ask(*Link(url, job_).replica, status);
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      status.error = error.what();
    }
    return Finish(std::move(status));
  }

 private:
  void Ask(warehouse::Replica& replica, TargetStatus& status) {
    const warehouse::Controls controls = replica.ReadControls(store_.id());
    status.promoted = controls.promoted;
    if (controls.paused) status.paused = "until `caravan resume`";
    std::vector<TableName> names;
    std::map<std::string, store::Head> unmarked = chosen_;
    bool has_any = false;
    Homes homes;
    for (const Marker& marker : replica.Markers()) {
      if (marker.store != store_.id()) continue;
      has_any = true;
      unmarked.erase(marker.source);
      homes.Add(marker.table, marker);
      if (chosen_.contains(marker.source)) names.push_back(marker.table);
    }
    for (const Found& found : replica.Inspect(names)) {
      if (!found.marker) continue;
      const bool is_copy = homes.IsOtherCopy(found.name, *found.marker);
      if (is_copy && !found.exists) continue;
      Standing standing = StandingOf(store_, found);
      if (found.marker->stop == Marker::Stop::kFed)
        standing.applied = chosen_.at(found.marker->source).version;
      const Lag lag = status.lag;
      Add(status, found.marker->source, std::move(standing));
      if (is_copy) status.lag = lag;
    }

    names.clear();
    for (const auto& [id, head] : unmarked) names.push_back(head.name);
    const std::vector<Found> others = replica.Inspect(names);
    for (auto found = others.begin(); const auto& [id, head] : unmarked) {
      Standing standing{head.name.label(), head.name.label()};
      const bool is_ours = found->marker && found->marker->store == store_.id();
      if (found->exists && found->has_rows && !is_ours) {
        standing.condition = Condition::kHeld;
        standing.problem = "has rows, and no marker says that they are from this store";
      }
      ++found;
      // A target that was given just some tables is not behind for lacking the others.
      if (controls.whole || has_choice_ || !has_any || standing.is_stuck())
        Add(status, id, standing);
    }
  }

  void Add(TargetStatus& status, const std::string& id, Standing standing) const {
    const auto head = chosen_.find(id);
    if (head != chosen_.end()) {
      const Lag lag = LagOf(head->second, standing.applied);
      status.tables.push_back({std::move(standing), head->second.version, lag});
      status.lag = std::max(status.lag, lag);
    } else if (id.empty()) {
      status.tables.push_back({std::move(standing)});
    }
  }

  [[nodiscard]] Lag LagOf(const store::Head& head, store::Version applied) const {
    Time oldest = now_;
    for (store::Version version = head.version; version > applied;) {
      const auto entry = store_.FindEntry(head.table, version);
      if (!entry) break;  // What has expired is older still.
      oldest = std::min(oldest, entry->time);
      version = entry->parent;
    }
    return now_ - oldest;
  }

  [[nodiscard]] TargetStatus Finish(TargetStatus status) const {
    const StoredPause pause = ReadPause(store_, status.target);
    if (pause.all) status.paused = "until `caravan resume`";
    std::set<std::string> paused;
    for (const std::string& id : pause.tables) {
      if (chosen_.contains(id)) paused.insert(chosen_.at(id).name.label());
    }
    for (TableStatus& table : status.tables) {
      Standing& standing = table.standing;
      if (standing.condition == Condition::kFollowing &&
          (!status.paused.empty() || paused.contains(standing.source))) {
        standing.condition = Condition::kPaused;
      }
    }
    std::ranges::sort(status.tables, {},
                      [](const TableStatus& table) { return table.standing.table; });
    return status;
  }

  const store::Store& store_;
  bool has_choice_;
  Job& job_;
  std::map<std::string, store::Head> chosen_;
  Time now_ = Now();
};

}  // namespace

bool TargetStatus::has_problems() const {
  const auto is_stuck = [](const TableStatus& table) { return table.standing.is_stuck(); };
  return !error.empty() || (!promoted && std::ranges::any_of(tables, is_stuck));
}

std::vector<TargetStatus> FindStatus(const store::Store& store,
                                     const std::vector<std::string>& targets,
                                     const warehouse::TableChoice& choice, Job& job) {
  Examiner examiner(store, choice, job);
  std::vector<store::Registration> registered = store::ListTargets(store);
  std::ranges::sort(registered, {}, &store::Registration::target);
  std::vector<TargetStatus> statuses;
  if (targets.empty()) {
    for (const store::Registration& registration : registered)
      statuses.push_back(examiner.Of(registration));
  }
  for (const std::string& target : targets) {
    const auto registration = std::ranges::find(registered, target, &store::Registration::target);
    if (!pg::IsDatabaseUrl(target) && registration == registered.end()) {
      throw Error(fmt::format("no such target follows {}", store.label()),
                  "`caravan status STORE` lists them");
    }
    statuses.push_back(pg::IsDatabaseUrl(target) ? examiner.Of(target)
                                                 : examiner.Of(*registration));
  }
  return statuses;
}

}  // namespace caravan::follow
