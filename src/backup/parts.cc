#include "backup/parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/definition.h"

namespace caravan::backup {
namespace {

/// The partitions that meet `is_chosen`, and all below them.
template <typename Test>
std::set<TableName> Subtrees(const Table& table, Test is_chosen) {
  std::set<TableName> chosen;
  const auto& members = table.definition->members;
  for (const Definition::Member& member : members) {
    if (member.is_partition &&
        (is_chosen(member) || chosen.contains(members[member.parent].name))) {
      chosen.insert(member.name);
    }
  }
  return chosen;
}

/// Empty unless --partition names one of this table's.
std::set<TableName> PartitionsToTake(const Request& request, const Task& task) {
  const std::vector<TablePattern> patterns(request.partitions.begin(), request.partitions.end());
  const auto is_named = [&](const Definition::Member& member) {
    return MatchesAny(patterns, member.name);
  };
  if (Subtrees(task.table, is_named).empty()) return {};
  return Subtrees(task.table, [&](const Definition::Member& member) {
    // A new partition may have been split from the default one, whose old files have its rows.
    return is_named(member) || std::ranges::binary_search(task.new_partitions, member.name) ||
           (member.bound == "DEFAULT" && !task.new_partitions.empty());
  });
}

/// Empty if the last entry's files can be.
std::string WhyNotReusable(const Task& task) {
  if (!task.head) return "it has no earlier version";
  if (!task.same_producer) return "its last version is from another producer";
  if (task.last.kind != store::Entry::Kind::kSnapshot) return "its last version is not a snapshot";
  return task.same_columns ? "" : "its columns have changed";
}

bool AreThere(const Run& run, const store::Part& part) {
  return std::ranges::all_of(part.files, [&](const store::File& file) {
    if (run.store->folder().Size(file.path) == file.bytes) return true;
    run.job.Note(fmt::format("{} is missing or damaged, so its rows were read again", file.path));
    return false;
  });
}

}  // namespace

void RequirePartitions(const Request& request, std::span<const Task> tasks) {
  for (const std::string& text : request.partitions) {
    const auto is_named = [pattern = TablePattern(text)](const Definition::Member& member) {
      return member.is_partition && pattern.Matches(member.name);
    };
    const auto has_it = [&](const Task& task) {
      return std::ranges::any_of(task.table.definition->members, is_named);
    };
    if (std::ranges::none_of(tasks, has_it)) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("--partition: none of the tables has a partition {}", text));
    }
  }
}

void ChooseParts(const Run& run, Task& task) {
  const std::vector<warehouse::Backup::Part> parts = run.source.ListParts(task.place);
  const std::set<TableName> named = PartitionsToTake(run.request, task);
  std::string obstacle = WhyNotReusable(task);
  std::map<TableName, const store::Part*> reusable;
  if (obstacle.empty() && !run.request.full) {
    for (const store::Part& part : task.last.parts) reusable[part.name] = &part;
  }
  if (!named.empty()) {
    const bool is_whole = !parts.empty() && parts.front().name == TableName();
    if (is_whole || reusable.contains({})) {
      obstacle = "its partitions are not stored one by one";
      reusable.clear();
    }
    if (!obstacle.empty()) {
      run.job.Note(fmt::format("all partitions of {} were taken, since {}", task.table.name.label(),
                               obstacle));
    }
  }

  task.keeps_parts = !named.empty();
  for (const warehouse::Backup::Part& part : parts) {
    task.keeps_parts |= !part.proof.empty();
    const auto old = reusable.find(part.name);
    const bool has_old = old != reusable.end();
    const bool is_proved = has_old && !part.proof.empty() && part.proof == old->second->proof;
    const bool is_wanted = named.empty() ? !is_proved : named.contains(part.name);
    if (has_old && !is_wanted && AreThere(run, *old->second)) {
      task.entry.parts.push_back(*old->second);
      // The rows are then of several moments, and no diff can be placed after them.
      if (!is_proved) task.entry.diff = store::DiffMark{};
      ++task.outcome.reused;
    } else {
      task.to_take.push_back(task.entry.parts.size());
      task.entry.parts.push_back({part.name, part.proof});
      task.outcome.source_bytes += part.bytes;
      ++task.outcome.taken;
    }
  }
}

}  // namespace caravan::backup
