#include "backup/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "changes/matching.h"
#include "core/pump.h"
#include "store/compaction.h"
#include "store/rows.h"

namespace caravan::backup {
namespace {

using Kind = Task::Kind;

bool HasColumns(const Table& table, const std::vector<std::string>& names) {
  return std::ranges::all_of(names, [&](const auto& name) { return table.Find(name).has_value(); });
}

bool HasSamePartitions(const Task& task) {
  return task.new_partitions.empty() && !task.lost_partitions;
}

bool IsUnique(const Run& run, const Task& task, const std::vector<std::string>& key) {
  try {
    const bool is_unique =
        run.source
            .Ask(fmt::format("SELECT 1 FROM {} GROUP BY {} HAVING count(*) > 1 LIMIT 1",
                             run.source.RowsSql(task.place), QuoteNames(key)))
            .empty();
    if (!is_unique) {
      run.job.Note(fmt::format("{} was not compared, since --key is not unique in it",
                               task.table.name.label()));
    }
    return is_unique;
  } catch (const Unreadable&) {
    return false;  // Reading the table will tell why.
  }
}

/// Runs a step that reads old files. A fresh snapshot is the cure for damage to them.
bool TryOnOldFiles(const Run& run, const Task& task, const std::function<void(Job&)>& step) {
  Job part(run.job, run.job.limits());
  try {
    step(part);
    return true;
  } catch (const Error& error) {
    run.job.ThrowIfCancelled();
    run.job.Note(fmt::format("{} could not be compared with its last version: {}",
                             task.table.name.label(), error.what()));
    return false;
  }
}

bool HaveSameChecksums(const std::vector<store::File>& one, const std::vector<store::File>& other) {
  return std::ranges::is_permutation(one, other, {}, &store::File::checksum,
                                     &store::File::checksum);
}

/// Gives each part that came out just as before its old files. True if it has all the old files.
bool ShareFiles(const Run& run, Task& task) {
  if (task.last.kind != store::Entry::Kind::kSnapshot) return false;
  std::map<TableName, const store::Part*> old_parts;
  for (const store::Part& part : task.last.parts) old_parts[part.name] = &part;
  std::erase_if(task.to_take, [&](size_t place) {
    store::Part& part = task.entry.parts[place];
    const auto old = old_parts.find(part.name);
    if (old == old_parts.end() || !HaveSameChecksums(part.files, old->second->files)) return false;
    const auto check = [&](Job& job) { store::RequireWhole(*run.store, old->second->files, job); };
    if (!TryOnOldFiles(run, task, check)) {
      task.key.clear();
      return false;
    }
    run.author->Discard(std::exchange(part.files, old->second->files));
    return true;
  });
  return task.to_take.empty() && task.entry.parts.size() == task.last.parts.size();
}

/// `changes` has no files if the rows are as they were.
void BecomeChanges(const Run& run, Task& task, store::Changes changes) {
  for (const size_t place : task.to_take) run.author->Discard(task.entry.parts[place].files);
  task.to_take.clear();
  task.entry.parts.clear();
  task.entry.kind = store::Entry::Kind::kChanges;
  if (!changes.files.empty()) {
    task.entry.changes.push_back(std::move(changes));
    task.End(Kind::kChanges, "compared with its last version");
  } else if (!task.same_producer) {
    task.End(Kind::kChanges, "taken over, with the same rows");
  } else if (task.entry.definition.checksum != task.last.definition.checksum) {
    task.End(Kind::kChanges, "only its definition has changed");
  } else {
    task.End(Kind::kUnchanged, "its rows are the same");
  }
}

bool MayShrink(const Run& run, const Task& task) {
  return task.head && task.head->stream.empty() && task.same_columns && !task.must_be_snapshot &&
         !run.request.full;
}

}  // namespace

void RequireKey(const Request& request, std::span<const Task> tasks) {
  const auto suits = [&](const Task& task) { return HasColumns(task.table, request.key); };
  if (tasks.empty() || std::ranges::any_of(tasks, suits)) return;
  throw Error(ErrorKind::kUsage,
              fmt::format("--key: none of the tables has {}", QuoteNames(request.key)));
}

void ChooseKey(const Run& run, Task& task) {
  if (!MayShrink(run, task) || task.keeps_parts || run.request.on_segments || !task.same_key ||
      !HasSamePartitions(task)) {
    return;
  }
  const bool is_primary = !task.table.primary_key.empty();
  const std::vector<std::string>& names = is_primary ? task.table.primary_key : run.request.key;
  if (names.empty() || !HasColumns(task.table, names)) return;
  const Table key = task.table.Select(names);
  if (std::ranges::all_of(key.columns, changes::CanMatch) &&
      (is_primary || run.request.dry_run || IsUnique(run, task, key.column_names()))) {
    task.key = key.column_names();
  }
}

void Shrink(const Run& run, Task& task) {
  if (!MayShrink(run, task)) return;
  if (ShareFiles(run, task) && HasSamePartitions(task) && task.same_key) {
    if (!task.keeps_parts) return BecomeChanges(run, task, {});
    // A new proof is worth an entry, since it spares the next backup the reading.
    if (task.same_producer && task.entry.definition.checksum == task.last.definition.checksum &&
        std::ranges::equal(task.entry.parts, task.last.parts, {}, &store::Part::proof,
                           &store::Part::proof)) {
      task.End(Kind::kUnchanged,
               task.outcome.taken == 0 ? "its counters prove it" : "its rows are the same");
    }
    return;
  }
  if (task.key.empty()) return;
  std::optional<store::Changes> changes;
  TryOnOldFiles(run, task, [&](Job& job) {
    changes =
        store::FindChanges(*run.store, *run.author, *task.head, task.entry.files(), task.key, job);
  });
  if (changes) BecomeChanges(run, task, std::move(*changes));
}

}  // namespace caravan::backup
