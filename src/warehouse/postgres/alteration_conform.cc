// What changes once a table's rows have.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "warehouse/postgres/alteration.h"
#include "warehouse/postgres/counterparts.h"

namespace caravan::postgres {
namespace {

auto TrimmingsOf(const Definition::Constraint& constraint) {
  return std::tie(constraint.comment, constraint.tablespace, constraint.storage,
                  constraint.is_replica_identity, constraint.is_clustered);
}

auto TrimmingsOf(const Definition::Member& member) {
  return std::tie(member.storage, member.tablespace, member.unlogged, member.replica_identity,
                  member.row_security, member.forces_row_security, member.comment, member.rights);
}

auto StateOf(const Definition::Sequence& sequence) {
  return std::tie(sequence.name, sequence.options, sequence.type, sequence.owned,
                  sequence.last_value, sequence.is_called, sequence.rights, sequence.comment);
}

/// `a, b` for `a='1', b='x'`.
std::string OptionNames(std::string_view options) {
  std::vector<std::string_view> names;
  for (const auto part : std::views::split(options, ',')) {
    const std::string_view option(part.begin(), part.end());
    names.push_back(option.substr(0, option.find('=')));
  }
  return fmt::to_string(fmt::join(names, ","));
}

}  // namespace

void Alteration::Conform() {
  fitter_.Comment("TABLE " + target_.sql(), before.comment, after.comment);
  for (size_t i = 0; i < origins.size(); ++i) {
    const std::optional<size_t> origin = origins[i];
    ConformColumn(origin ? &before.columns[*origin] : nullptr, after.columns[i]);
  }
  fitter_.Flush();
  const auto identifies = [](const Constraint& each) {
    return each.member == 0 && each.is_replica_identity;
  };
  if (std::ranges::any_of(was.constraints, identifies) &&
      std::ranges::none_of(is.constraints, identifies) && is.root().replica_identity.empty()) {
    fitter_.Carry("its replica identity",
                  {"ALTER TABLE " + target_.sql() + " REPLICA IDENTITY DEFAULT"});
  }
  // Before the indexes, since one of them may become the replica identity.
  for (size_t i = 0; i < is.members.size(); ++i) ConformMember(i);
  for (const Constraint& constraint : is.constraints) ConformConstraint(constraint);
}

void Alteration::ConformColumn(const Column* earlier, const Column& column) {
  static const Definition::ColumnRules kNone;
  const Definition::ColumnRules& had = earlier != nullptr ? RulesOf(was, earlier->name) : kNone;
  const Definition::ColumnRules& rules = RulesOf(is, column.name);
  const std::string name = QuoteName(column.name);
  fitter_.Comment(fmt::format("COLUMN {}.{}", target_.sql(), name),
                  earlier != nullptr ? earlier->comment : "", column.comment);
  if (column.not_null && (earlier == nullptr || !earlier->not_null)) {
    fitter_.Queue("NOT NULL on " + Excerpt(column.name),
                  {fmt::format("ALTER TABLE {} ALTER {} SET NOT NULL", target_.sql(), name)});
  }
  if (steward_.options().faithful) fitter_.Tune(target_, column.name, had, rules);
  if (column.generated) return;

  const bool same_default = had.expression == rules.expression && had.identity == rules.identity;
  if (rules.sequence && rules.sequence->owned) {
    if (!same_default || !had.sequence || StateOf(*had.sequence) != StateOf(*rules.sequence)) {
      ConformSequence(column.name, had, rules);
    }
  } else if (!same_default) {
    // Schemas::Complete() knows which sequence stands for one that is not the table's own.
    fitter_.SetDefault(target_, column.name, rules.sequence ? "" : rules.expression);
  }
}

void Alteration::ConformSequence(const std::string& column, const Definition::ColumnRules& earlier,
                                 Definition::ColumnRules rules) {
  const int version = warehouse_.dialect().version;
  const Definition::Sequence sequence = rules.sequence.value_or(Definition::Sequence());
  const std::string what = "the sequence of " + Excerpt(column);
  const std::string alter =
      fmt::format("ALTER TABLE {} ALTER {} ", target_.sql(), QuoteName(column));
  if (version < 100000 && !std::exchange(rules.identity, "").empty()) rules.expression = kNextValue;
  fitter_.Flush();

  std::optional<TableName> name = OwnedSequence(session_, target_, column);
  const bool is_new = !name;
  const Definition::Sequence had =
      is_new ? Definition::Sequence() : earlier.sequence.value_or(Definition::Sequence());
  if (!name) {
    name = FreeName(target_.schema, sequence.name.name);
    std::vector<std::string> sql = OwnedSequenceSql(target_, column, rules, *name, version);
    if (rules.identity.empty()) {
      sql.insert(sql.begin() + 1, fmt::format("ALTER SEQUENCE {} OWNER TO {}", name->sql(),
                                              QuoteName(Here().definition->root().rights.owner)));
    } else {
      sql.insert(sql.begin(), alter + "DROP DEFAULT");
    }
    if (!fitter_.Carry(what, sql)) return;
  } else {
    if (had.options != sequence.options || had.type != sequence.type) {
      fitter_.Queue(what, {fmt::format("ALTER SEQUENCE {}{} {}", name->sql(),
                                       Clause(" AS {}", version >= 100000 ? sequence.type : ""),
                                       sequence.options)});
    }
    if (!rules.identity.empty() && earlier.identity != rules.identity) {
      fitter_.Queue(what, {alter + "SET GENERATED " + rules.identity});
    }
  }
  if (rules.identity.empty() &&
      (is_new || (earlier.identity.empty() && earlier.expression != rules.expression))) {
    fitter_.SetDefault(target_, column, DrawingOn(rules.expression, *name));
  }
  if (had.last_value != sequence.last_value || had.is_called != sequence.is_called) {
    fitter_.SetPosition(target_, column, sequence, name->sql());
  }
  if (steward_.options().faithful)
    fitter_.Comment("SEQUENCE " + name->sql(), had.comment, sequence.comment);
  fitter_.Flush();
  if (steward_.options().faithful && had.rights != sequence.rights) {
    steward_.Give(session_, {.keyword = "SEQUENCE", .name = name->sql(), .is_part_of_table = true},
                  is_new ? nullptr : &had.rights, sequence.rights);
  }
}

void Alteration::ConformConstraint(const Constraint& constraint) {
  const Constraint* const earlier = Earlier(constraint);
  if (earlier != nullptr && TrimmingsOf(*earlier) == TrimmingsOf(constraint)) return;
  const std::optional<size_t> place = PlaceOf(is, constraint.member);
  if (!place) return;
  const auto here = Here().definition;
  const TableName& table = here->members[*place].name;
  std::optional<Held> held = Find(is, constraint);
  if (earlier == nullptr && held && held->constraint.sql != constraint.sql) held.reset();

  // Reshape() has left an index that the source only renamed.
  const auto renamed = std::ranges::find_if(was.constraints, [&](const Constraint& each) {
    if (held || earlier != nullptr || !each.has_index() || each.kind != constraint.kind ||
        Lasts(each))
      return false;
    const std::optional<Held> left = Find(was, each);
    if (left && left->table == table && left->constraint.sql == constraint.sql) held = left;
    return held.has_value();
  });
  if (held && renamed != was.constraints.end()) {
    const std::string name = FreeName(table.schema, constraint.name).name;
    Run(fmt::format("ALTER INDEX {} RENAME TO {}",
                    TableName{table.schema, held->constraint.name}.sql(), QuoteName(name)));
    held->constraint.name = name;
  }
  if (held) {
    fitter_.Trim(table, held->constraint.name, earlier != nullptr ? *earlier : held->constraint,
                 constraint);
  } else if (earlier == nullptr && constraint.kind != Constraint::Kind::kForeignKey) {
    fitter_.AddConstraint(
        table,
        constraint.has_index() ? FreeName(table.schema, constraint.name).name : constraint.name,
        constraint);
  }
  fitter_.Flush();
}

void Alteration::ConformMember(size_t member) {
  if (!steward_.options().faithful) return;
  const Definition::Member& now = is.members[member];
  if (member > 0 && now.bound.empty()) return;
  const std::optional<size_t> origin = member_origins[member];
  const Definition::Member* const then = origin ? &was.members[*origin] : nullptr;
  const bool has_new_policies = was.policies != is.policies;
  if (then != nullptr && TrimmingsOf(*then) == TrimmingsOf(now) && !has_new_policies) return;
  const std::optional<size_t> place = PlaceOf(is, member);
  if (!place) return;
  const auto here = Here().definition;
  const TableName& table = here->members[*place].name;
  const std::string alter = fmt::format("ALTER TABLE {} ", table.sql());

  if (then != nullptr && then->storage != now.storage && !is.on_greenplum && !here->on_greenplum) {
    if (!then->storage.empty())
      fitter_.Queue("storage options", {alter + "RESET (" + OptionNames(then->storage) + ")"});
    if (!now.storage.empty())
      fitter_.Queue("storage options", {alter + "SET (" + now.storage + ")"});
  }
  if (then != nullptr && then->unlogged != now.unlogged) {
    fitter_.Queue("whether it is logged", {alter + (now.unlogged ? "SET UNLOGGED" : "SET LOGGED")});
  }
  fitter_.Guard(table, then, now);
  if (has_new_policies) fitter_.AddPolicies(table, is, member);
}

}  // namespace caravan::postgres
