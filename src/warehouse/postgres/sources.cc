// Opens tables for reading, under one snapshot.

#include <algorithm>
#include <set>

#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

std::vector<std::unique_ptr<warehouse::TableSource>> Postgres::OpenSources(
    const warehouse::TableChoice& choice, const Selection& selection) {
  pg::Connection leader = Connect();
  std::string settings;
  if (access_.row_security) settings += dialect_.Since(90500, "SET row_security = on;", "");
  // Partitions are read one by one, so they must be pruned one by one.
  if (!selection.where.empty()) settings += "SET constraint_exclusion = on;";

  std::vector<std::unique_ptr<warehouse::TableSource>> sources;
  if (!selection.query.empty()) {
    const auto snapshot = TakeSnapshot(std::move(leader), {}, {settings});
    sources.push_back(OpenScan(ScanQuery(selection, dialect_, snapshot)));
    return sources;
  }
  const std::vector<Relation> relations = ChooseRelations(leader, dialect_, choice, job_);
  // A regclass value is then qualified. The user's own SQL, and a view's functions, need the path.
  if (settings.empty() && std::ranges::all_of(relations, &Relation::lockable)) {
    settings = "SET search_path = pg_catalog;";
  }
  const auto snapshot = TakeSnapshot(std::move(leader), relations,
                                     {.settings = settings, .imported = selection.snapshot});
  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  std::set<TableName> chosen;
  for (const Relation& relation : relations) chosen.insert(relation.name);
  std::vector<Draft> drafts = ReadTables(snapshot->leader(), dialect_, relations);
  if (dialect_.read_sizes) dialect_.read_sizes(snapshot->leader(), drafts);
  std::vector<Scan> scans;
  std::set<uint32_t> read_with_root;
  for (const Draft& draft : drafts) {
    if (draft.table.columns.empty()) {
      if (drafts.size() == 1) throw Error(draft.table.name.label() + " has no columns");
      job_.Note(draft.table.name.label() + " is left out, as it has no columns");
      continue;
    }
    scans.push_back(ScanTable(draft, selection, chosen, excluded, snapshot, job_));
    for (const Definition::Member& member : std::span(draft.definition->members).subspan(1)) {
      if (member.is_read) read_with_root.insert(member.oid);
    }
  }
  for (Scan& scan : scans) {
    if (!read_with_root.contains(scan.table.definition->oid)) {
      sources.push_back(OpenScan(std::move(scan)));
    }
  }
  if (sources.empty()) throw Error("none of the tables has columns");
  return sources;
}

}  // namespace caravan::postgres
