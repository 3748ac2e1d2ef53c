#include "warehouse/postgres/backup_choice.h"

#include <fmt/format.h>

#include <map>
#include <ranges>
#include <set>

#include "warehouse/postgres/choose.h"

namespace caravan::postgres {
namespace {

void RequireTable(const Listed& named) {
  const std::string label = named.relation.name.label();
  if (named.partition_of != 0) {
    throw Error(ErrorKind::kUsage, label + " is a partition",
                "name its table with --table, and it with --partition");
  }
  if (!named.is_table) {
    throw Error(ErrorKind::kUsage, label + " is a view, or has its rows outside the database",
                "a backup of its schema keeps a view's query, and `caravan copy` takes its rows");
  }
}

/// Empty for a plain view, which has no rows to lose.
std::string WhyPassedOver(const Listed& listed) {
  if (listed.partition_of != 0) return "a partition, which is kept only with its table";
  if (listed.kind == 'm') return "the rows of a materialized view";
  return listed.kind == 'v' ? "" : "rows that are outside the database";
}

}  // namespace

std::vector<Relation> ChooseForBackup(pg::Connection& session, const Dialect& dialect,
                                      const warehouse::TableChoice& choice,
                                      warehouse::Backup::Survey& survey) {
  std::map<TableName, Listed> matched;
  std::optional<std::vector<Listed>> all;
  const auto add_matches = [&](const TablePattern& pattern) {
    if (!all) all = ListRelations(session, dialect);
    bool any = false;
    for (const Listed& each : *all) {
      if (!pattern.Matches(each.relation.name)) continue;
      matched.emplace(each.relation.name, each);
      any |= each.partition_of == 0;
    }
    return any;
  };
  const auto add_named = [&](const TableName& name) {
    std::optional<Listed> named;
    // Even the look is refused in a schema that the role may not use.
    if (const auto error = session.Attempt([&] { named = FindListed(session, dialect, name); })) {
      named = {.relation = {.name = name}, .is_table = true, .obstacle = error->what()};
    }
    if (!named) return false;
    RequireTable(*named);
    matched.emplace(named->relation.name, *named);
    return true;
  };
  if (choice.tables.empty()) add_matches(TablePattern("*"));
  for (const std::string& text : choice.tables) {
    const TablePattern pattern(text);
    const bool found =
        pattern.has_wildcards() ? add_matches(pattern) : add_named(TableName::Parse(text));
    if (!found) survey.unmatched.push_back(text);
  }

  std::set<uint32_t> oids;
  for (const Listed& each : std::views::values(matched)) oids.insert(each.relation.oid);
  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  std::vector<Relation> chosen;
  for (const auto& [name, each] : matched) {
    const bool with_its_table = each.partition_of != 0 && oids.contains(each.partition_of);
    if (with_its_table || MatchesAny(excluded, name)) continue;
    if (!each.is_table || each.partition_of != 0) {
      const std::string why = WhyPassedOver(each);
      if (!why.empty()) survey.passed_over.push_back({name, why});
    } else if (!each.obstacle.empty()) {
      survey.unreadable.push_back({name, each.obstacle});
    } else {
      chosen.push_back(each.relation);
    }
  }
  return chosen;
}

}  // namespace caravan::postgres
