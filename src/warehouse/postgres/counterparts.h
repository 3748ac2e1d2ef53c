#pragma once

// How the parts of a source's table are found, named and spelled at a target.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/definition.h"
#include "pg/connection.h"

namespace caravan::postgres {

/// What to call an index, partition or sequence of the table `source`, which is `target` here.
std::string NameBeside(const TableName& source, const TableName& target, const std::string& name);

/// For each member of `from`, the one of `to` that has the same place and bound; or else, with
/// `by_name_too`, the same name, since servers spell bounds differently.
std::vector<std::optional<size_t>> MatchMembers(const Definition& from, const Definition& to,
                                                bool by_name_too);

/// The definition to give a table at a target, with a member and a constraint for its key even if
/// it came from a file. Makes the key's columns NOT NULL. `has_own_key`: the user chose the key.
Definition SettleDefinition(Table& table, bool has_own_key);

/// Blank ones if it has none.
const Definition::ColumnRules& RulesOf(const Definition& definition, const std::string& column);

/// The sequence that a column of the target's owns.
std::optional<TableName> OwnedSequence(pg::Connection& session, const TableName& table,
                                       const std::string& column);

/// A default for DrawingOn() to complete.
inline constexpr const char* kNextValue = "nextval(''::regclass)";

/// With Definition::computed among its columns.
Table WithComputed(Table table);

/// `expression`, drawing on `sequence` in place of the one that it names.
std::string DrawingOn(std::string expression, const TableName& sequence);

/// Gives `table`'s column a sequence called `name`, as an identity or for a default to draw on.
std::vector<std::string> OwnedSequenceSql(const TableName& table, const std::string& column,
                                          const Definition::ColumnRules& rules,
                                          const TableName& name, int version);

/// Makes a foreign key lead to `parent`. False if its text does not allow that.
bool Redirect(Definition::Constraint& key, const TableName& parent);

/// Where `part` first stands outside quotes.
size_t FindUnquoted(std::string_view text, std::string_view part);

/// `sql` with `map`'s answer in place of each name that follows TABLESPACE.
std::string MapTablespaces(std::string_view sql,
                           const std::function<std::string(const std::string&)>& map);

}  // namespace caravan::postgres
