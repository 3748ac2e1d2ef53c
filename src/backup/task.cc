#include "backup/task.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "changes/evolution.h"
#include "core/definition.h"

namespace caravan::backup {
namespace {

/// A column that was dropped and added again has another number, and a renamed label of an enum
/// changes rows that nobody wrote to.
bool MeanTheSame(const Table& before, const Table& after) {
  const auto keeps_labels = [](const Definition::UserType& old, const Definition::UserType& now) {
    if (old.labels.empty()) return old.create == now.create;
    return std::ranges::mismatch(old.labels, now.labels).in1 == old.labels.end();
  };
  return changes::HaveSameColumns(before, after) &&
         std::ranges::equal(before.columns, after.columns, {}, &Column::number, &Column::number) &&
         before.definition &&
         std::ranges::equal(before.definition->types, after.definition->types, keeps_labels);
}

/// For each partition that is read, its bounds after those of its ancestors.
std::map<TableName, std::string> BoundsOf(const Table& table) {
  std::map<TableName, std::string> bounds;
  if (!table.definition) return bounds;
  const auto& members = table.definition->members;
  for (const Definition::Member& member : members) {
    if (!member.is_partition || !member.is_read) continue;
    const Definition::Member& parent = members[member.parent];
    const std::string above = member.parent == 0 ? "" : bounds[parent.name];
    bounds[member.name] = fmt::format("{} {} {}", above, parent.partition_key, member.bound);
  }
  return bounds;
}

}  // namespace

Task::Task(const Run& run, size_t surveyed, Table now, const store::Head* known)
    : place(surveyed), table(std::move(now)) {
  entry.name = outcome.name = table.name;
  entry.producer = run.producer;
  entry.table = known != nullptr ? known->table : RandomId();
  if (known == nullptr) return;
  head = *known;
  entry.parent = head->version;
  same_producer = head->producer == run.producer && head->stream.empty();
  if (!same_producer && !run.request.take_over) {
    End(Kind::kFailed, fmt::format("the store has it from {}; --take-over makes this database its "
                                   "source",
                                   head->producer));
    return;
  }
  last = run.store->EntryOf(*head);
  Table before;
  try {
    before = run.store->TableOf(last);
  } catch (const store::Damage& damage) {
    run.job.Note(fmt::format("{}; {} has a whole new snapshot", damage.what(), table.name.label()));
    last.definition = {};
    return;
  }
  same_columns = MeanTheSame(before, table);
  same_key = before.primary_key == table.primary_key;
  auto old_bounds = BoundsOf(before);
  for (const auto& [name, bounds] : BoundsOf(table)) {
    const auto old = old_bounds.find(name);
    if (old != old_bounds.end() && old->second == bounds) {
      old_bounds.erase(old);
    } else {
      new_partitions.push_back(name);
    }
  }
  lost_partitions = !old_bounds.empty();
}

void Task::End(Kind kind, std::string reason) {
  outcome.kind = kind;
  outcome.reason = std::move(reason);
}

}  // namespace caravan::backup
