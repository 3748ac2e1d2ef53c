#include "follow/plan.h"

#include <fmt/format.h>

namespace caravan::follow {
namespace {

using warehouse::Marker;
using Condition = Standing::Condition;
using Kind = warehouse::Update::Kind;
using Trust = warehouse::Found::Trust;

}  // namespace

void Plan::Stop(Condition condition, std::string problem, std::string hint) {
  task.reset();
  standing.condition = condition;
  standing.problem = std::move(problem);
  standing.hint = std::move(hint);
  standing.action.clear();
}

void Planner::Decide(Plan& plan) {
  const warehouse::Found& found = plan.found;
  const bool is_marked = plan.is_marked(store_);
  // A pin or a pause also outlasts the source's table being dropped and made again.
  const bool was_namesake = found.marker && found.marker->store == store_.id() &&
                            found.marker->source_name == plan.pairing.head.name &&
                            found.marker->stop != Marker::Stop::kFed && !plan.pairing.is_dropped;
  if ((is_marked || was_namesake) && IsStopped(plan)) return;
  if (plan.pairing.is_dropped) return DecideDropped(plan);
  if (!found.exists && is_marked && !options_.once && !options_.repair && !options_.replace) {
    return plan.Stop(Condition::kHeld, "is missing", "--repair makes it again");
  }
  if (found.exists && !found.is_table)
    return plan.Stop(Condition::kHeld, "exists, and is not a table");
  if (!found.exists || !found.has_rows) {
    Load(plan).overwrites = options_.replace;
  } else if (!found.marker) {
    DecideUnmarked(plan, "has rows, and no marker says where they are from");
  } else if (found.marker->store != store_.id()) {
    DecideUnmarked(plan, "was restored from another store");
  } else if (!is_marked) {
    const auto other = state_.tables.find(found.marker->source);
    const bool is_gone =
        other == state_.tables.end() ? found.marker->version < state_.floor : other->second.dropped;
    if (is_gone && found.marker->source_name == plan.pairing.head.name && !options_.adopt) {
      Load(plan, Kind::kRebuild).overwrites = options_.replace;
    } else {
      plan.is_further_on = found.marker->version > state_.version;
      DecideUnmarked(plan, fmt::format("holds another table of the store, {} of version {}",
                                       found.marker->source_name.label(), found.marker->version));
    }
  } else if (HasForked(*found.marker)) {
    DecideUnmarked(plan, fmt::format("has another version {} than this store, which has forked",
                                     found.marker->version));
  } else {
    DecideMarked(plan);
  }
}

bool Planner::IsStopped(Plan& plan) const {
  const Marker::Stop stop = plan.found.marker->stop;
  if (stop == Marker::Stop::kNone || options_.overrules() || (options_.once && !plan.found.exists))
    return false;
  if (stop == Marker::Stop::kPinned && options_.at_moment) return false;
  if (stop != Marker::Stop::kFed) {
    plan.Stop(stop == Marker::Stop::kPinned ? Condition::kPinned : Condition::kPaused, {},
              "`caravan resume STORE TARGET` lets it go on");
  }
  return true;
}

void Planner::DecideUnmarked(Plan& plan, const std::string& problem) {
  const bool differs = lessons_.drifted.contains(plan.pairing.head.table);
  if (options_.adopt && !(differs && options_.replace)) {
    plan.task = {.adopts = true, .must_vouch = true};
    plan.standing.action = "adopt";
  } else if (options_.replace) {
    Load(plan).overwrites = true;
  } else {
    plan.Stop(Condition::kHeld, problem, kHeldHint);
  }
}

void Planner::DecideMarked(Plan& plan) {
  const warehouse::Found& found = plan.found;
  const Marker& marker = *found.marker;
  const store::Head& head = plan.pairing.head;
  const bool has_drifted = lessons_.drifted.contains(head.table);
  const bool is_doubted = marker.held || found.trust >= Trust::kSuspect || !found.is_as_marked();
  plan.is_further_on = marker.version > head.version;

  if (plan.is_further_on && !(options_.once && options_.replace)) {
    return plan.Stop(
        Condition::kHeld,
        fmt::format("is at version {}, which is later than {}", marker.version, state_.version),
        "--mode replace takes it backwards");
  }
  if (options_.replace && found.is_reshaped()) {
    Load(plan, Kind::kRebuild).overwrites = true;
  } else if (options_.replace && (plan.is_further_on || is_doubted || has_drifted ||
                                  marker.stop == Marker::Stop::kFed ||
                                  (options_.once && found.trust == Trust::kUnwatched))) {
    Load(plan).overwrites = true;
  } else if (options_.adopt && has_drifted) {
    DecideUnmarked(plan, {});
  } else if (found.is_reshaped() && !options_.adopt) {
    if (found.trust == Trust::kWritten || (marker.held && !options_.once)) {
      return plan.Stop(Condition::kHeld, "has other columns now, and has been written to locally",
                       kHeldHint);
    }
    if (!options_.repair) {
      return plan.Stop(Condition::kHeld, "no longer matches its definition",
                       "--repair makes it again, and --adopt takes it as it is");
    }
    Load(plan, Kind::kRebuild);
  } else if (marker.held && !options_.once) {
    return plan.Stop(Condition::kHeld, marker.problem, kHeldHint);
  } else {
    Advance(plan);
    const bool is_stale = !marker.problem.empty() || plan.pairing.name != found.name ||
                          found.is_reshaped() ||
                          (marker.stop != Marker::Stop::kNone && options_.overrules());
    if (!plan.task && (is_doubted || is_stale || (options_.once && options_.adopt)))
      plan.task.emplace();
    if (plan.task) plan.task->must_vouch = found.is_reshaped() || (options_.once && options_.adopt);
  }
  const bool stays_behind =
      options_.at_moment && head.version < store_.state().tables.at(head.table).version;
  if (plan.task && stays_behind && (plan.is_further_on || marker.stop == Marker::Stop::kPinned)) {
    plan.task->stop = Marker::Stop::kPinned;
  } else if (!plan.task && marker.stop == Marker::Stop::kPinned) {
    plan.standing.condition = Condition::kPinned;
  }
}

/// It gets its last changes, and then stays as it is unless it must go or make way.
void Planner::DecideDropped(Plan& plan) {
  const warehouse::Found& found = plan.found;
  if (!plan.is_marked(store_)) return;
  const bool is_sound = found.is_as_marked() && !found.is_reshaped() && !found.marker->held &&
                        found.trust < Trust::kSuspect;
  if (!found.exists) {
    plan.task = {.kind = Kind::kDrop, .forgets = true};
  } else if (options_.apply_drops && (is_sound || options_.once)) {
    plan.task = {.kind = Kind::kDrop, .overwrites = options_.replace, .forgets = true};
    plan.standing.action = "drop";
  } else {
    if (is_sound && found.marker->version < plan.pairing.head.version) Advance(plan);
    if (!plan.pairing.makes_way) return;
    if (!plan.task) plan.task.emplace();
    plan.task->forgets = true;
    plan.standing.action = "rename";
  }
}

void Planner::Advance(Plan& plan) {
  const Marker& marker = *plan.found.marker;
  const store::Head& head = plan.pairing.head;
  if (marker.version == head.version) return;
  auto entries = lessons_.unalterable.contains(head.table)
                     ? std::nullopt
                     : store_.ChangesSince(head, marker.version);
  if (entries && entries->back().definition.checksum != marker.definition) {
    const auto applied = store_.FindEntry(head.table, marker.version);
    if (!applied || !replica_.CanAlter(store_.TableOf(*applied), store_.TableOf(entries->back()))) {
      entries.reset();
    }
  }
  if (!entries) {
    Load(plan);
    return;
  }
  plan.task = {.kind = Kind::kChanges, .entries = std::move(*entries)};
  plan.standing.action = "apply";
}

Task& Planner::Load(Plan& plan, Kind kind) {
  plan.standing.action = plan.found.exists ? "reload" : "create";
  return plan.task.emplace(Task{.kind = kind, .entries = store_.Chain(plan.pairing.head)});
}

bool Planner::HasForked(const Marker& marker) {
  if (marker.version > store_.state().version) return false;
  const auto known = lessons_.commits.find(marker.version);
  if (known != lessons_.commits.end()) return known->second != marker.commit;
  const auto entry = store_.FindEntry(marker.source, marker.version);
  if (!entry) return marker.version >= store_.state().floor;
  constexpr size_t kMostKnown = 200'000;
  if (lessons_.commits.size() > kMostKnown) lessons_.commits.clear();
  lessons_.commits[marker.version] = entry->commit;
  return entry->commit != marker.commit;
}

}  // namespace caravan::follow
