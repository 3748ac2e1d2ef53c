#include "follow/database.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "follow/batches.h"
#include "follow/link.h"
#include "follow/surroundings.h"
#include "follow/updates.h"
#include "pg/url.h"
#include "store/rows.h"

namespace caravan::follow {
namespace {

using namespace std::chrono_literals;
using warehouse::Found;
using warehouse::Marker;
using Clock = std::chrono::steady_clock;
using Condition = Standing::Condition;

int64_t BytesOf(const Task& task) {
  int64_t bytes = 0;
  for (const store::Entry& entry : task.entries) {
    for (const store::File& file : entry.files()) bytes += file.bytes;
  }
  return bytes;
}

class Database final : public DatabaseTarget {
 public:
  Database(const std::string& url, DatabaseOptions options, Job& job)
      : url_(url),
        label_(pg::DescribeUrl(url)),
        options_(std::move(options)),
        job_(job),
        surroundings_(options_) {
    options_.load.faithful = true;
    TargetName({}, options_);
  }

  [[nodiscard]] std::string label() const override { return label_; }

  void Aim(DatabaseOptions options, bool completes) override {
    options_ = std::move(options);
    options_.load.faithful = true;
    next_survey_ = {};
    troubles_.clear();
    lessons_.commits.clear();
    if (completes) surroundings_.Expect();
  }

  bool LeaveAlone(const std::set<std::string>& tables) override {
    left_alone_ = tables;
    return true;
  }

  std::vector<Standing> CatchUp(const store::Store& store, const store::State& state) override {
    constexpr int kMostIdleTries = 20;
    done_.clear();
    whole_files_.clear();
    lessons_.drifted.clear();
    lessons_.unalterable.clear();
    for (int idle = 0;;) {
      const size_t before = done_.size() + troubles_.size();
      try {
        return Round(store, state);
      } catch (const warehouse::Overtaken&) {
        link_.reset();
        if (done_.size() + troubles_.size() == before && ++idle > kMostIdleTries) throw;
      } catch (...) {
        link_.reset();
        throw;
      }
    }
  }

 private:
  /// A failure that no marker holds, and when to try again.
  struct Trouble {
    Condition condition = Condition::kFailed;
    std::string problem;
    std::string hint;
    Clock::duration delay{};
    Clock::time_point until;
    bool is_damage = false;
  };

  struct Done {
    std::string action;
    int64_t rows = 0;
    int64_t bytes = 0;
  };

  Link& link() {
    if (link_) return *link_;
    next_survey_ = {};
    return link_.emplace(url_, job_, options_.access, options_.load);
  }

  std::vector<Standing> Round(const store::Store& store, const store::State& state) {
    std::vector<Plan> plans = Survey(store, state);
    std::vector<Unit> units = Decide(store, state, plans);
    // A database that has nothing of the store's, or something later, is left as it is.
    const auto goes_on = [](const Plan& plan) {
      return plan.task || plan.standing.condition == Condition::kFollowing;
    };
    const auto stays_ahead = [](const Plan& plan) { return plan.is_further_on && !plan.task; };
    const bool is_open = !options_.dry_run &&
                         (!controls_.paused || options_.overrules_controls()) &&
                         (plans.empty() || std::ranges::any_of(plans, goes_on));
    const bool is_surrounded = is_open && std::ranges::none_of(plans, stays_ahead);
    if (is_surrounded) surroundings_.Prepare(link(), store, state);
    if (is_open) {
      for (const auto& batch : GatherUnits(std::move(units), options_.land_diffs))
        Publish(store, batch);
      RecordChoice(store, plans);
      if (!done_.empty()) RequireStillHeld(plans);
    }

    std::vector<Standing> standings;
    for (Plan& plan : plans) {
      const std::string& id = plan.pairing.head.table;
      if (const auto done = done_.find(id); done != done_.end()) {
        plan.standing.action = done->second.action;
        plan.standing.rows = done->second.rows;
        plan.standing.bytes = done->second.bytes;
      }
      plan.standing.is_damaged =
          plan.standing.is_stuck() && troubles_.contains(id) && troubles_.at(id).is_damage;
      const bool is_of_note =
          options_.by_state || !plan.standing.action.empty() || plan.standing.is_stuck();
      if (!plan.pairing.is_dropped || is_of_note) standings.push_back(plan.standing);
    }
    try {
      if (is_surrounded) surroundings_.Complete(link(), store, plans);
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      link_.reset();
      standings.push_back({.table = "views and foreign keys",
                           .condition = Condition::kFailed,
                           .problem = error.what(),
                           .hint = error.hint()});
    }
    return standings;
  }

  /// A name may have been that of a partition, which its table has just lost.
  void RequireStillHeld(std::span<const Plan> plans) {
    std::vector<TableName> held;
    for (const Plan& plan : plans) {
      if (plan.standing.condition == Condition::kHeld && plan.found.exists && !plan.found.marker)
        held.push_back(plan.found.name);
    }
    if (held.empty() || std::ranges::all_of(link().replica->Inspect(held), &Found::exists)) return;
    throw warehouse::Overtaken("a partition has become a table");
  }

  /// Between surveys it goes by what it last saw, since publishing checks that anyway.
  std::vector<Plan> Survey(const store::Store& store, const store::State& state) {
    warehouse::Replica& replica = *link().replica;
    const auto start = Clock::now();
    const bool is_due = start >= next_survey_;
    if (is_due) {
      controls_ = replica.ReadControls(store.id());
      markers_.clear();
      found_.clear();
      ReadMarkers(state);
    }
    if (controls_.promoted && !options_.overrules_controls()) {
      throw Promoted(label_ + " has been promoted, and follows no store any more",
                     "a single restore with --adopt or --mode replace still writes to it");
    }
    if (!options_.into.empty() && TargetName({}, options_).schema.empty()) {
      options_.into = replica.Qualify(TargetName({}, options_)).sql();
    }
    std::vector<Plan> plans;
    std::vector<TableName> unseen;
    for (Pairing& pairing : Pair(store, state, markers_, options_, job_)) {
      if (!found_.contains(pairing.now)) unseen.push_back(pairing.now);
      plans.push_back({std::move(pairing)});
    }
    if (!unseen.empty()) {
      for (Found& found : replica.Inspect(unseen)) found_[found.name] = std::move(found);
    }
    if (is_due)
      next_survey_ = start + std::max<Clock::duration>(20 * (Clock::now() - start), 500ms);
    for (Plan& plan : plans) {
      const Pairing& pairing = plan.pairing;
      plan.found = pairing.awaits_name && pairing.now == pairing.name ? Found{pairing.name}
                                                                      : found_.at(pairing.now);
      plan.standing = {.source = pairing.head.name.label(),
                       .table = pairing.name.label(),
                       .applied = plan.is_marked(store) ? plan.found.marker->version : 0};
    }
    AwaitDetachedNames(store, plans);
    return plans;
  }

  void ReadMarkers(const store::State& state) {
    warehouse::Replica& replica = *link().replica;
    if (!options_.by_state) {
      for (Marker& marker : replica.Markers()) markers_[marker.table] = std::move(marker);
      return;
    }
    std::set<TableName> names;
    for (const auto& [id, head] : state.tables) names.insert(TargetName(head.name, options_));
    if (names.empty()) return;
    for (Found& found : replica.Inspect(std::vector(names.begin(), names.end()))) {
      if (found.marker) markers_[found.name] = *found.marker;
      found_[found.name] = std::move(found);
    }
  }

  /// In a stream, a detached partition becomes a table as its former table catches up.
  static void AwaitDetachedNames(const store::Store& store, std::span<Plan> plans) {
    std::set<uint32_t> leaving;
    for (const Plan& plan : plans) {
      const auto& members = plan.found.members;
      if (members.size() > 1 && plan.is_marked(store) && !plan.pairing.is_dropped &&
          plan.found.marker->version < plan.pairing.head.version) {
        leaving.insert(members.begin() + 1, members.end());
      }
    }
    for (Plan& plan : plans) {
      if (plan.pairing.head.stream.empty() || plan.found.marker || plan.found.members.empty() ||
          !leaving.contains(plan.found.members.front())) {
        continue;
      }
      plan.pairing.awaits_name = true;
      plan.found = Found{plan.pairing.name};
    }
  }

  /// Returns the units that can go on, with just the tables that have something to do.
  std::vector<Unit> Decide(const store::Store& store, const store::State& state,
                           std::span<Plan> plans) {
    Planner planner(store, state, options_, *link().replica, lessons_);
    for (Plan& plan : plans) {
      const std::string& id = plan.pairing.head.table;
      const auto trouble = troubles_.find(id);
      if ((controls_.paused && !options_.overrules_controls()) || left_alone_.contains(id)) {
        plan.Stop(Condition::kPaused, {}, "`caravan resume` lets it go on");
      } else if (trouble != troubles_.end() && Clock::now() < trouble->second.until) {
        plan.Stop(trouble->second.condition, trouble->second.problem, trouble->second.hint);
      } else if (!(options_.once && done_.contains(id))) {
        DecideOne(store, planner, plan);
      }
    }
    std::vector<Unit> units = FindUnits(plans, store, link().replica->enforces_foreign_keys());
    for (Unit& unit : units) {
      HoldTogether(unit);
      std::erase_if(unit, [](const Plan* plan) { return !plan->task; });
    }
    std::erase_if(units, [](const Unit& unit) { return unit.empty(); });
    return units;
  }

  void DecideOne(const store::Store& store, Planner& planner, Plan& plan) {
    try {
      planner.Decide(plan);
      if (!plan.task) return;
      std::vector<store::File> files;
      for (const store::Entry& entry : plan.task->entries) {
        for (store::File& file : entry.files()) {
          if (whole_files_.insert(file.path).second) files.push_back(std::move(file));
        }
      }
      store::RequireWhole(store, files, job_);
    } catch (const store::Damage& damage) {
      job_.Log(damage.what());
      Fail(plan, Condition::kFailed, damage);
    }
  }

  /// One table that is stuck stops its unit, and one that is taken backwards pins it.
  static void HoldTogether(const Unit& unit) {
    const auto stuck =
        std::ranges::find_if(unit, [](const Plan* plan) { return plan->standing.is_stuck(); });
    const bool is_pinned = std::ranges::any_of(unit, [](const Plan* plan) {
      return plan->task && plan->task->stop == Marker::Stop::kPinned &&
             !plan->pairing.head.stream.empty();
    });
    for (Plan* plan : unit) {
      if (stuck != unit.end() && plan->task) {
        plan->Stop(Condition::kFollowing, "waits for " + (*stuck)->standing.table);
      } else if (stuck == unit.end() && is_pinned && !plan->pairing.is_dropped) {
        if (!plan->task) plan->task.emplace();
        plan->task->stop = Marker::Stop::kPinned;
      }
    }
  }

  /// A batch that fails is halved, until the unit at fault is alone.
  void Publish(const store::Store& store, std::span<const Unit> units) {
    Unit all;
    for (const Unit& unit : units) all.insert(all.end(), unit.begin(), unit.end());
    try {
      return PublishTogether(store, all);
    } catch (const warehouse::Overtaken&) {
      throw;
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      if (error.kind() == ErrorKind::kUsage) throw;
      link_.reset();
      if (units.size() == 1) return Blame(all, error);
    }
    Publish(store, units.first(units.size() / 2));
    Publish(store, units.subspan(units.size() / 2));
  }

  void PublishTogether(const store::Store& store, const Unit& plans) {
    Updates maker(store, options_, link().job);
    std::vector<warehouse::Update> updates;
    for (const Plan* plan : plans) surroundings_.Expect(updates.emplace_back(maker.For(*plan)));
    std::vector<warehouse::Updated> updated = link().replica->Publish(updates);
    for (const Plan* plan : plans) {
      markers_.erase(plan->found.name);
      found_.erase(plan->found.name);
    }
    for (size_t i = 0; i < plans.size(); ++i) {
      Plan& plan = *plans[i];
      if (!updates[i].landings.empty()) next_survey_ = {};
      plan.found = std::move(updated[i].found);
      troubles_.erase(plan.pairing.head.table);
      done_[plan.pairing.head.table] = {plan.standing.action, updated[i].rows, BytesOf(*plan.task)};
      if (!plan.found.marker) continue;
      markers_[plan.found.name] = *plan.found.marker;
      found_[plan.found.name] = plan.found;
      plan.standing.applied = plan.found.marker->version;
      if (plan.task->stop == Marker::Stop::kPinned) plan.standing.condition = Condition::kPinned;
    }
  }

  /// Finds out whether the failure stands, and records it.
  void Blame(const Unit& unit, const Error& error) {
    std::vector<TableName> names;
    for (const Plan* plan : unit) names.push_back(plan->found.name);
    const std::vector<Found> now = link().replica->Inspect(names);
    for (size_t i = 0; i < unit.size(); ++i) {
      const auto commit = [](const Found& found) {
        return found.marker ? found.marker->commit : "";
      };
      // The commit landed after all, or another applier's did.
      if (!unit[i]->pairing.awaits_name && commit(now[i]) != commit(unit[i]->found)) {
        throw warehouse::Overtaken(error.what());
      }
    }

    Unit culprits = unit;
    if (const auto* own = dynamic_cast<const warehouse::TableError*>(&error)) {
      const auto is_it = [&](const Plan* plan) { return plan->found.name == own->table(); };
      const auto has_name = [&](const Plan* plan) { return plan->pairing.name == own->table(); };
      const auto culprit = std::ranges::find_if(unit, has_name);
      const auto renamed = std::ranges::find_if(unit, is_it);
      if (culprit != unit.end() || renamed != unit.end())
        culprits = {culprit != unit.end() ? *culprit : *renamed};
    }
    const std::string& id = culprits.front()->pairing.head.table;
    const bool is_drift = dynamic_cast<const warehouse::Drift*>(&error) != nullptr;
    const bool is_unalterable = dynamic_cast<const warehouse::Unalterable*>(&error) != nullptr;
    if ((is_unalterable && lessons_.unalterable.insert(id).second) ||
        (is_drift && (options_.replace || options_.adopt) && lessons_.drifted.insert(id).second)) {
      throw warehouse::Overtaken(error.what());  // There is another way.
    }
    std::vector<Marker> markers;
    for (Plan* plan : culprits) {
      Fail(*plan, is_drift ? Condition::kHeld : Condition::kFailed, error);
      if (!plan->found.marker) continue;
      Marker& marker = markers.emplace_back(*plan->found.marker);
      marker.held = marker.held || is_drift;
      marker.problem = error.what();
    }
    HoldTogether(unit);
    link().replica->Annotate(markers, false);
  }

  void Fail(Plan& plan, Condition condition, const Error& error) {
    const bool is_held = condition == Condition::kHeld;
    plan.Stop(condition, error.what(), is_held ? kHeldHint : error.hint());
    Trouble& trouble = troubles_[plan.pairing.head.table];
    const Clock::duration delay = std::clamp<Clock::duration>(2 * trouble.delay, 500ms, 1min);
    trouble = {condition, plan.standing.problem, plan.standing.hint, delay, Clock::now() + delay};
    trouble.is_damage = dynamic_cast<const store::Damage*>(&error) != nullptr;
    if (options_.once) trouble.until = Clock::time_point::max();
  }

  /// Remembers a target that is meant to have all tables, and takes back its promotion.
  void RecordChoice(const store::Store& store, std::span<const Plan> plans) {
    const auto& [tables, excluded] = options_.choice;
    if (!tables.empty() || !options_.into.empty() || options_.only_marked || options_.by_state ||
        std::ranges::none_of(plans,
                             [](const Plan& plan) { return plan.found.marker.has_value(); })) {
      return;
    }
    if (controls_.promoted && options_.into_schema.empty() && excluded.empty())
      link().replica->SetPromoted(controls_.promoted = false);
    if (controls_.whole || !excluded.empty() || !options_.stream.empty()) return;
    link().replica->SetWhole(store.id());
    controls_.whole = true;
  }

  std::string url_;
  std::string label_;
  DatabaseOptions options_;
  Job& job_;
  Surroundings surroundings_;
  std::set<std::string> left_alone_;
  std::optional<Link> link_;

  // As last seen.
  warehouse::Controls controls_;
  std::map<TableName, Marker> markers_;
  std::map<TableName, Found> found_;
  Clock::time_point next_survey_;

  // By the tables' ids.
  Planner::Lessons lessons_;
  std::map<std::string, Trouble> troubles_;
  std::map<std::string, Done> done_;  // In this call.
  std::set<std::string> whole_files_;
};

}  // namespace

std::unique_ptr<DatabaseTarget> OpenDatabase(const std::string& url, DatabaseOptions options,
                                             Job& job) {
  return std::make_unique<Database>(url, std::move(options), job);
}

}  // namespace caravan::follow
