#include "follow/updates.h"

#include <fmt/format.h>

#include <algorithm>

#include "copy/compare.h"
#include "store/rows.h"

namespace caravan::follow {
namespace {

using warehouse::Update;

/// The partitions that have the very same files in both snapshots.
std::vector<TableName> Unchanged(const store::Entry& before, const store::Entry& after) {
  std::map<TableName, const store::Part*> old;
  for (const store::Part& part : before.parts) old[part.name] = &part;
  std::vector<TableName> names;
  for (const store::Part& part : after.parts) {
    const auto found = old.find(part.name);
    if (found != old.end() && found->second->files == part.files) names.push_back(part.name);
  }
  return names;
}

}  // namespace

Update Updates::For(const Plan& plan) {
  const Task& task = *plan.task;
  const store::Head& head = plan.pairing.head;
  Update update{.kind = task.kind,
                .found = plan.found,
                .marker = {.table = plan.pairing.name, .store = store_.id()},
                .forgets = task.forgets,
                .drops_columns = options_.apply_drops || head.stream.empty() || plan.is_further_on,
                .overrules = options_.overrules_controls(),
                .must_vouch = task.must_vouch};
  if (!task.overwrites) update.vouch = [this, &plan](const Reopen& rows) { Vouch(plan, rows); };
  if (task.forgets && task.entries.empty()) return update;

  // A chain may end in a base that was made later, which has the entry's commit all the same.
  const store::Entry entry = task.entries.empty() ? store_.EntryOf(head) : task.entries.back();
  update.marker = {
      plan.pairing.name,         store_.id(), head.table, head.name, head.version, entry.commit,
      entry.definition.checksum, task.stop};
  update.after = store_.TableOf(entry);
  std::optional<store::Entry> applied;
  if (plan.is_marked(store_) && plan.found.is_as_marked() && !task.adopts) {
    const warehouse::Marker& marker = *plan.found.marker;
    const bool is_same = marker.definition == entry.definition.checksum;
    if (!is_same || task.kind == Update::Kind::kLoad)
      applied = store_.FindEntry(head.table, marker.version);
    if (applied && applied->commit != marker.commit) applied.reset();
    if (is_same || applied) update.before = is_same ? update.after : store_.TableOf(*applied);
  }
  AddRows(plan, applied, update);
  if (options_.land_diffs) AddLandings(plan, update);
  return update;
}

void Updates::AddRows(const Plan& plan, const std::optional<store::Entry>& applied,
                      Update& update) {
  const std::vector<store::Entry>& entries = plan.task->entries;
  if (update.kind == Update::Kind::kChanges)
    update.steps = store::ReadChanges(store_, entries, job_);
  if (update.kind != Update::Kind::kLoad && update.kind != Update::Kind::kRebuild) return;
  if (applied && applied->kind == store::Entry::Kind::kSnapshot && entries.size() == 1 &&
      !plan.task->overwrites && plan.found.has_rows) {
    update.unchanged = Unchanged(*applied, entries.front());
  }
  update.rows = [this, &entries](std::span<const TableName> kept) {
    if (kept.empty()) return store::ReadTable(store_, entries, job_);
    store::Entry rest = entries.front();
    const std::set<TableName> names(kept.begin(), kept.end());
    std::erase_if(rest.parts, [&](const store::Part& part) { return names.contains(part.name); });
    return store::ReadTable(store_, {&rest, 1}, job_);
  };
}

void Updates::AddLandings(const Plan& plan, Update& update) {
  DatabaseOptions naming = options_;
  naming.into.clear();
  for (const store::Entry& entry : plan.task->entries) {
    if (entry.kind != store::Entry::Kind::kChanges || !entry.diff || entry.diff->table.name.empty())
      continue;
    update.landings.push_back({TargetName(entry.diff->table, naming), entry.diff->column,
                               entry.diff->value, [this, &entry] {
                                 return store::ReadFiles(store_, store_.TableOf(entry),
                                                         entry.files(), job_);
                               }});
  }
}

void Updates::Vouch(const Plan& plan, const Reopen& rows) {
  const warehouse::Found& found = plan.found;
  const bool adopts = plan.task->adopts;
  const auto head =
      adopts ? plan.pairing.head : HeadAt(found.marker->source, found.marker->version);
  if (!head) {
    if (found.trust <= warehouse::Found::Trust::kUnwatched && found.is_as_marked() &&
        !found.marker->held)
      return;
    throw warehouse::Drift(
        found.name, fmt::format("may have been written to locally, and its version {} has expired",
                                found.marker->version));
  }
  const copy::Comparison comparison = copy::Compare(
      {copy::Side{store::ReadTable(store_, store_.Chain(*head), job_)}, copy::Side{rows()}}, 1, {},
      job_);
  const auto& lacking = comparison.lone_columns[0];
  if (!lacking.empty() && plan.task->kind != Update::Kind::kRebuild) {
    throw warehouse::Drift(found.name, "lacks the columns " + QuoteNames(lacking));
  }
  if (comparison.same_rows) return;
  throw warehouse::Drift(
      found.name, fmt::format("{}: its {} rows are not the {} of version {}",
                              adopts ? "differs from the store" : "has been written to locally",
                              comparison.rows[1], comparison.rows[0], head->version));
}

std::optional<store::Head> Updates::HeadAt(const std::string& table, store::Version version) {
  const auto find = [&](const store::State& state) -> std::optional<store::Head> {
    const auto head = state.tables.find(table);
    if (head == state.tables.end() || head->second.alive().version != version) return std::nullopt;
    return head->second.alive();
  };
  if (auto head = find(store_.state())) return head;
  if (auto head = past_ ? find(*past_) : std::nullopt) return head;
  return find(past_.emplace(store_.StateAt(std::max(version, store_.state().floor))));
}

}  // namespace caravan::follow
