#include "backup/coverage.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "core/definition.h"
#include "warehouse/schemas.h"

namespace caravan::backup {
namespace {

bool IsOurs(const Run& run, const store::Head& head) {
  return head.producer == run.producer && head.stream.empty();
}

/// The patterns that take in every table of a schema.
std::vector<TablePattern> SchemaPatterns(const std::vector<std::string>& texts) {
  std::vector<TablePattern> patterns;
  for (const std::string& text : texts) {
    if (text == "*" || text.ends_with(".*")) patterns.emplace_back(text);
  }
  return patterns;
}

/// Who has had tables in a schema. It has no producer of its own.
struct Tenants {
  bool we = false;
  bool another_database = false;  // Now.
};

std::map<std::string, Tenants> FindTenants(const Run& run, const store::State& state) {
  std::map<std::string, Tenants> tenants;
  for (const store::Head& head : std::views::values(state.tables)) {
    Tenants& of_schema = tenants[head.name.schema];
    of_schema.we |= IsOurs(run, head);
    of_schema.another_database |= !head.dropped && head.stream.empty() && !IsOurs(run, head);
  }
  return tenants;
}

}  // namespace

std::vector<store::Head> FindDropped(const Run& run, const store::State& state,
                                     const std::vector<std::string>& unmatched) {
  const warehouse::TableChoice& choice = run.request.choice;
  std::vector<TablePattern> covering;
  if (choice.tables.empty()) covering.emplace_back("*");
  for (const std::string& text : choice.tables) {
    // A bare name that was found means that one table, and not its namesakes in other schemas.
    const TablePattern pattern(text);
    if (pattern.has_wildcards() || std::ranges::count(unmatched, text) > 0)
      covering.push_back(pattern);
  }
  if (run.request.has_diff()) covering.clear();
  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  std::vector<TableName> covered;
  for (const auto& [name, id] : state.names) {
    if (MatchesAny(covering, name) && !MatchesAny(excluded, name) &&
        IsOurs(run, state.tables.at(id))) {
      covered.push_back(name);
    }
  }
  const std::set<TableName> gone = run.source.FindGone(covered);

  for (const std::string& text : unmatched) {
    const TablePattern pattern(text);
    if (std::ranges::any_of(gone, [&](const auto& name) { return pattern.Matches(name); }))
      continue;
    if (pattern.has_wildcards()) throw Error(fmt::format("no table matches {}", text));
    throw Error(fmt::format("there is no table {}", TableName::Parse(text).label()),
                R"(write it as in SQL: schema.table, with "double quotes" round capitals)");
  }
  std::vector<store::Head> dropped;
  dropped.reserve(gone.size());
  for (const TableName& name : gone) dropped.push_back(*state.Find(name));
  return dropped;
}

std::vector<store::Head> FindAttached(const Run& run, const store::State& state,
                                      std::span<const Task> tasks) {
  std::vector<store::Head> attached;
  for (const Task& task : tasks) {
    if (task.outcome.kind == Task::Kind::kFailed) continue;
    for (const Definition::Member& member : task.table.definition->members) {
      const store::Head* const head =
          member.is_partition && member.is_read ? state.Find(member.name) : nullptr;
      if (head != nullptr && IsOurs(run, *head)) attached.push_back(*head);
    }
  }
  return attached;
}

std::map<std::string, store::Blob> KeepSchemas(const Run& run, warehouse::Warehouse& database,
                                               const store::State& state, Outcome& outcome) {
  const warehouse::TableChoice& choice = run.request.choice;
  const auto covering =
      SchemaPatterns(choice.tables.empty() ? std::vector<std::string>{"*"} : choice.tables);
  if (covering.empty()) return {};
  const auto excluded = SchemaPatterns(choice.excluded);
  const auto is_covered = [&](const std::string& schema) {
    return MatchesAny(covering, {schema, "t"}) && !MatchesAny(excluded, {schema, "t"});
  };
  auto tenants = FindTenants(run, state);
  const bool is_shared =
      std::ranges::any_of(std::views::values(tenants), &Tenants::another_database);

  std::map<std::string, store::Blob> changed;
  for (const std::string& name : std::views::keys(state.schemas)) {
    const Tenants& of_schema = tenants[name];
    if (is_covered(name) && !of_schema.another_database && (of_schema.we || !is_shared))
      changed[name] = {};
  }
  for (const Schema& schema : database.OpenSchemas({})->Read({})) {
    changed.erase(schema.name);  // It is not gone.
    if (!is_covered(schema.name)) continue;
    const std::string label = "schema " + TableName{.name = schema.name}.label();
    const auto known = state.schemas.find(schema.name);
    const bool is_known = known != state.schemas.end();
    if (is_known && tenants[schema.name].another_database && !run.request.take_over) {
      if (!schema.objects.empty()) {
        outcome.not_kept.push_back({label, "its objects, since the store has another database's"});
      }
      continue;
    }
    outcome.schemas.push_back(schema.name);
    for (const std::string& what : schema.left_out) outcome.not_kept.push_back({label, what});
    if (run.author == nullptr) continue;
    store::Blob old = is_known ? known->second : store::Blob();
    try {
      if (is_known) std::ignore = run.store->SchemaOf(old);
    } catch (const store::Damage&) {
      old = {};
    }
    const store::Blob blob = run.author->Keep(schema, old);
    if (blob.checksum != old.checksum) changed[schema.name] = blob;
  }
  return changed;
}

}  // namespace caravan::backup
