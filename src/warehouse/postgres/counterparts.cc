#include "warehouse/postgres/counterparts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace caravan::postgres {
namespace {

using Kind = Definition::Constraint::Kind;

/// An inheritance parent gets its children's rows too.
void KeepWhatChildrenKeep(Definition& definition) {
  std::erase_if(definition.constraints, [&](const Definition::Constraint& constraint) {
    const bool holds = constraint.kind == Kind::kIndex ||
                       (constraint.kind == Kind::kCheck &&
                        constraint.sql.find(" NO INHERIT") == std::string::npos);
    if (!holds) {
      definition.left_behind.push_back(constraint.name +
                                       ", which its children's rows need not keep");
    }
    return !holds;
  });
  definition.primary_key.clear();
}

}  // namespace

Definition SettleDefinition(Table& table, bool has_own_key) {
  Definition definition = table.definition ? *table.definition : Definition();
  if (definition.members.empty()) definition.members.push_back({.name = table.name});
  if (definition.includes_children()) {
    if (table.primary_key == definition.primary_key && !has_own_key) table.primary_key.clear();
    KeepWhatChildrenKeep(definition);
  }
  if (!table.primary_key.empty() && definition.primary_key != table.primary_key) {
    std::erase_if(definition.constraints, [](const auto& constraint) {
      return constraint.kind == Kind::kPrimaryKey && constraint.member == 0;
    });
    definition.constraints.push_back(
        {.kind = Kind::kPrimaryKey,
         .name = definition.root().name.name + "_pkey",
         .sql = fmt::format("PRIMARY KEY ({})", QuoteNames(table.primary_key))});
  }
  for (const std::string& name : table.primary_key)
    table.columns[table.Require(name)].not_null = true;
  return definition;
}

const Definition::ColumnRules& RulesOf(const Definition& definition, const std::string& column) {
  static const Definition::ColumnRules kBlank;
  const auto rules = definition.rules.find(column);
  return rules == definition.rules.end() ? kBlank : rules->second;
}

std::optional<TableName> OwnedSequence(pg::Connection& session, const TableName& table,
                                       const std::string& column) {
  const pg::Result name =
      session.Query("SELECT pg_catalog.pg_get_serial_sequence($1, $2)", {table.sql(), column});
  return name[0].IsNull(0) ? std::nullopt : std::optional(TableName::Parse(name[0].Text(0)));
}

std::string NameBeside(const TableName& source, const TableName& target, const std::string& name) {
  if (source.name == target.name) return name;
  return target.name +
         (name.starts_with(source.name) ? name.substr(source.name.size()) : "_" + name);
}

std::vector<std::optional<size_t>> MatchMembers(const Definition& from, const Definition& to,
                                                bool by_name_too) {
  std::map<std::pair<size_t, std::string_view>, size_t> places;
  for (size_t i = 1; i < to.members.size(); ++i) {
    const Definition::Member& member = to.members[i];
    if (member.bound.empty()) continue;
    places[{member.parent, member.bound}] = i;
    if (by_name_too) places.insert({{member.parent, member.name.name}, i});
  }
  std::vector<std::optional<size_t>> matches{0};
  for (size_t i = 1; i < from.members.size(); ++i) {
    const std::optional<size_t> parent = matches[from.members[i].parent];
    auto place = parent ? places.find({*parent, from.members[i].bound}) : places.end();
    if (parent && by_name_too && place == places.end()) {
      place = places.find({*parent, from.members[i].name.name});
    }
    matches.push_back(place == places.end() ? std::nullopt : std::optional(place->second));
  }
  return matches;
}

Table WithComputed(Table table) {
  if (!table.definition || table.definition->computed.empty()) return table;
  for (Column column : table.definition->computed) {
    if (table.HasAll({column.name})) continue;
    column.generated = true;
    const auto next = std::ranges::find_if(
        table.columns, [&](const Column& other) { return other.number > column.number; });
    table.columns.insert(next, std::move(column));
  }
  return table;
}

std::string DrawingOn(std::string expression, const TableName& sequence) {
  const size_t start = expression.find("nextval('");
  const size_t end = expression.find("'::regclass", start);
  if (end == std::string::npos) return expression;
  return expression.replace(start, end + 1 - start, "nextval(" + QuoteLiteral(sequence.sql()));
}

std::vector<std::string> OwnedSequenceSql(const TableName& table, const std::string& column,
                                          const Definition::ColumnRules& rules,
                                          const TableName& name, int version) {
  const Definition::Sequence sequence = rules.sequence.value_or(Definition::Sequence());
  if (!rules.identity.empty()) {
    return {
        fmt::format("ALTER TABLE {} ALTER {} ADD GENERATED {} AS IDENTITY (SEQUENCE NAME {} {})",
                    table.sql(), QuoteName(column), rules.identity, name.sql(), sequence.options)};
  }
  return {
      fmt::format("CREATE SEQUENCE {}{} {}", name.sql(),
                  Clause(" AS {}", version >= 100000 ? sequence.type : ""), sequence.options),
      fmt::format("ALTER SEQUENCE {} OWNED BY {}.{}", name.sql(), table.sql(), QuoteName(column))};
}

bool Redirect(Definition::Constraint& key, const TableName& parent) {
  const std::string reference = fmt::format(") REFERENCES {}(", key.referenced_as);
  const size_t at = key.sql.find(reference);
  if (at == std::string::npos) return false;
  key.sql.replace(at, reference.size(), fmt::format(") REFERENCES {}(", parent.sql()));
  return true;
}

size_t FindUnquoted(std::string_view text, std::string_view part) {
  char quote = '\0';
  for (size_t i = 0; i < text.size(); ++i) {
    if (quote == '\0' && text.substr(i).starts_with(part)) return i;
    if (text[i] == quote) {
      quote = '\0';
    } else if (quote == '\0' && (text[i] == '\'' || text[i] == '"')) {
      quote = text[i];
    }
  }
  return std::string_view::npos;
}

std::string MapTablespaces(std::string_view sql,
                           const std::function<std::string(const std::string&)>& map) {
  constexpr std::string_view kKeyword = " TABLESPACE ";
  std::string mapped;
  for (size_t at = 0; (at = FindUnquoted(sql, kKeyword)) != std::string_view::npos;) {
    mapped += sql.substr(0, at + kKeyword.size());
    sql.remove_prefix(at + kKeyword.size());
    size_t end = sql.size();
    for (const char* const stop : {" ", ",", ")", "\n"}) {
      end = std::min(end, FindUnquoted(sql.substr(0, end), stop));
    }
    mapped += map(TableName::Parse(sql.substr(0, end)).name);
    sql.remove_prefix(end);
  }
  return mapped.append(sql);
}

}  // namespace caravan::postgres
