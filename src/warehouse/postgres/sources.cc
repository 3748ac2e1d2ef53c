// Opens tables for reading, under one snapshot.

#include <algorithm>
#include <set>

#include "warehouse/postgres/interference.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {
namespace {

/// Leaves out the tables that are read as a part of another.
std::vector<Scan> ScanTables(const std::vector<Draft>& drafts, const warehouse::TableChoice& choice,
                             const Selection& selection, const std::shared_ptr<Snapshot>& snapshot,
                             Job& job) {
  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  std::set<TableName> chosen;
  for (const Draft& draft : drafts) chosen.insert(draft.table.name);
  std::vector<Scan> scans;
  std::set<uint32_t> read_with_root;
  for (const Draft& draft : drafts) {
    if (draft.table.columns.empty()) {
      if (drafts.size() == 1) throw Error(draft.table.name.label() + " has no columns");
      job.Note(draft.table.name.label() + " is left out, as it has no columns");
      continue;
    }
    scans.push_back(ScanTable(draft, selection, chosen, excluded, snapshot, job));
    for (const Definition::Member& member : std::span(draft.definition->members).subspan(1)) {
      if (member.is_read) read_with_root.insert(member.oid);
    }
  }
  std::erase_if(
      scans, [&](const Scan& scan) { return read_with_root.contains(scan.table.definition->oid); });
  if (scans.empty()) throw Error("none of the tables has columns");
  return scans;
}

}  // namespace

std::vector<std::unique_ptr<warehouse::TableSource>> Postgres::OpenSources(
    const warehouse::TableChoice& choice, const Selection& selection) {
  std::string settings;
  if (access_.row_security) settings += dialect_.Since(90500, "SET row_security = on;", "");
  // Partitions are read one by one, so they must be pruned one by one.
  if (!selection.where.empty()) settings += "SET constraint_exclusion = on;";

  std::vector<std::unique_ptr<warehouse::TableSource>> sources;
  if (!selection.query.empty()) {
    const auto snapshot = TakeSnapshot(Connect(), {}, {settings});
    sources.push_back(OpenScan(ScanQuery(selection, dialect_, snapshot)));
    return sources;
  }
  RetryUntilUndisturbed([&] {
    pg::Connection leader = Connect();
    const std::vector<Relation> relations = ChooseRelations(leader, dialect_, choice, job_);
    const bool all_lockable = std::ranges::all_of(relations, &Relation::lockable);
    // A regclass value is then qualified. The user's own SQL, and a view's functions, need the
    // path.
    const auto snapshot = TakeSnapshot(
        std::move(leader), relations,
        {.settings = settings.empty() && all_lockable ? "SET search_path = pg_catalog;" : settings,
         .imported = selection.snapshot});
    if (!AreAsListed(snapshot->leader(), relations)) return false;
    std::vector<Draft> drafts = ReadTables(snapshot->leader(), dialect_, relations,
                                           selection.rows_only ? Detail::kSource : Detail::kWhole);
    if (dialect_.read_sizes) dialect_.read_sizes(snapshot->leader(), drafts);
    std::vector<Scan> scans = ScanTables(drafts, choice, selection, snapshot, job_);
    const bool locks_late = !all_lockable || scans.front().indivisible;
    if (locks_late && selection.snapshot.empty() && HasLockedTooLate(snapshot->leader()))
      return false;
    for (Scan& scan : scans) sources.push_back(OpenScan(std::move(scan)));
    return true;
  });
  return sources;
}

}  // namespace caravan::postgres
