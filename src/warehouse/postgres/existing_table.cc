#include "warehouse/postgres/existing_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "pg/type.h"
#include "warehouse/postgres/apply.h"
#include "warehouse/postgres/loading.h"

namespace caravan::postgres {
namespace {

bool HasDefault(const Table& table, const Column& column) {
  const auto rules = table.definition->rules.find(column.name);
  return column.type != column.base_type ||  // A domain may have one.
         (rules != table.definition->rules.end() &&
          (!rules->second.expression.empty() || !rules->second.identity.empty()));
}

/// A server reads a tsrange as a daterange, or an interval as whole days, by cutting it.
void RequireConvertible(const Column& source, const Column& target, const std::string& table) {
  const pg::Type from(source.base_type);
  const pg::Type to(target.base_type);
  if (from.name() == to.name() || from.family() != pg::Family::kOther || to.is_known()) return;
  throw Error(
      fmt::format("column {} is {}, but {} in {}, and Caravan cannot tell whether its values fit",
                  Excerpt(source.name), source.type, target.type, table),
      "to let the server read them by its own rules, --cast the column to text");
}

}  // namespace

ExistingTable::ExistingTable(const Table& rows, Table target, const warehouse::LoadOptions& options,
                             Postgres& warehouse)
    : target_(std::move(target)),
      options_(options),
      warehouse_(warehouse),
      is_parent_alone_(rows.definition && rows.definition->members.size() > 1 &&
                       !rows.definition->is_partitioned() &&
                       !rows.definition->includes_children()) {
  MatchColumns(rows);
  if (options.mode == Mode::kMerge) ChooseKey(rows);
  Table loaded = target_.Select(loaded_columns());
  loaded.weight = rows.weight;
  route_ = warehouse_.ChooseLoadRoute(loaded, key_, options);
  if (target_.definition->has_triggers) {
    warehouse_.job().Note(fmt::format(
        "{} has triggers or rules, which may change rows as they arrive", target_.name.label()));
  }
}

void ExistingTable::MatchColumns(const Table& rows) {
  const std::string label = target_.name.label();
  std::vector<const Column*> sources(target_.columns.size());
  for (const Column& column : rows.columns) {
    const auto found = target_.Find(column.name);
    if (!found) {
      throw Error(fmt::format("source column {} is not in table {}", Excerpt(column.name), label),
                  "add it to the table, or choose the others with --columns");
    }
    if (const Column* const earlier = std::exchange(sources[*found], &column)) {
      throw Error(
          fmt::format("source columns {} and {} both match column {} of {}", Excerpt(earlier->name),
                      Excerpt(column.name), Excerpt(target_.columns[*found].name), label),
          "choose one with --columns");
    }
    RequireConvertible(column, columns_.emplace_back(target_.columns[*found]), label);
    if (columns_.back().generated && !column.generated) {
      warehouse_.job().Note(
          fmt::format("{}: column {} is generated, so the source's values are not used", label,
                      Excerpt(column.name)));
    }
  }

  std::vector<std::string> absent;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Column& column = target_.columns[i];
    if (sources[i] != nullptr || column.generated) continue;
    absent.push_back(column.name);
    if (column.not_null && !HasDefault(target_, column) && options_.mode != Mode::kMerge &&
        !target_.definition->has_triggers) {
      throw Error(fmt::format("the source has no column {}, which is NOT NULL in {}",
                              Excerpt(column.name), label),
                  fmt::format("the source has {}", QuoteNames(rows.column_names())));
    }
  }
  if (!absent.empty()) {
    warehouse_.job().Note(fmt::format("{}: not in the source, so new rows get the default: {}",
                                      label, QuoteNames(absent)));
  }
}

void ExistingTable::ChooseKey(const Table& rows) {
  const std::vector<std::string> loaded = loaded_columns();
  const auto& own = target_.primary_key.empty() ? rows.primary_key : target_.primary_key;
  for (const std::string& name : options_.key.empty() ? own : options_.key) {
    key_.push_back(target_.columns[target_.Require(name)].name);
    if (std::ranges::count(loaded, key_.back()) > 0) continue;
    throw Error(
        fmt::format("cannot merge into {}: the source has no column {}, which is in the key",
                    target_.name.label(), Excerpt(name)));
  }
  if (key_.empty()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("cannot merge into {}, which has no primary key", target_.name.label()),
                "name the columns that identify a row with --key");
  }
}

std::vector<std::string> ExistingTable::loaded_columns() const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (!column.generated) names.push_back(column.name);
  }
  return names;
}

bool ExistingTable::IsReferredToBy(const ExistingTable& other) const {
  return &other != this && std::ranges::count(target_.definition->referrers, other.target_.name,
                                              &Definition::Referrer::name) > 0;
}

Load ExistingTable::Start(const pg::Pool::Lease& session,
                          const std::function<pg::Pool&()>& builders,
                          std::span<ExistingTable* const> all, HiddenNames& names) {
  RefuseStrayChildren(all);
  const bool related = std::ranges::any_of(all, [this](const ExistingTable* other) {
    return IsReferredToBy(*other) || other->IsReferredToBy(*this);
  });
  if (session && options_.mode != Mode::kMerge && !options_.lock_late && !related &&
      warehouse_.LoadsInPlace(route_)) {
    Lock(*session);
    Empty(*session, std::array{this});
    return {.relation = target_.name, .session = session};
  }
  std::vector<std::string> columns;
  for (const Column& column : columns_) {
    if (!column.generated) columns.push_back(StagingColumnSql(target_, column));
  }
  const Placement placement = warehouse_.PlaceStaging(target_.Select(loaded_columns()), key_);
  const std::string shape =
      fmt::format("({}) {}", fmt::join(columns, ", "), placement.distribution);
  if (session && !placement.distribute) {
    staging_ = names.Hide({"pg_temp", ""});
    session->Execute(fmt::format("CREATE TEMP TABLE {} {}", staging_->sql(), shape));
    return {.relation = *staging_, .session = session};
  }
  staging_ = names.Hide({target_.name.schema, ""});
  const pg::Pool::Lease builder = builders().Acquire();
  builder->Execute(fmt::format("CREATE UNLOGGED TABLE {} {}", staging_->sql(), shape));
  if (placement.distribute) placement.distribute(*builder, *staging_);
  return {.relation = *staging_, .pool = &builders()};
}

void ExistingTable::Apply(pg::Connection& session, std::span<ExistingTable* const> all) {
  std::vector<ExistingTable*> staged;
  std::ranges::copy_if(all, std::back_inserter(staged),
                       [](const auto* table) { return table->staging_.has_value(); });
  std::ranges::sort(staged, {}, [](const ExistingTable* table) { return table->target_.name; });
  for (ExistingTable* table : staged) table->Lock(session);

  std::vector<const Table*> targets;
  targets.reserve(staged.size());
  for (const ExistingTable* table : staged) targets.push_back(&table->target_);
  std::vector<ExistingTable*> parents_first;
  for (const size_t i : ParentsFirst(targets)) parents_first.push_back(staged[i]);

  if (!staged.empty()) {
    session.Execute("SET CONSTRAINTS ALL DEFERRED");
    Empty(session, parents_first);
    for (const ExistingTable* table : parents_first) table->Fill(session);
    session.Execute("SET CONSTRAINTS ALL IMMEDIATE");
  }
  for (const ExistingTable* table : all) {
    AdvanceSequences(session, table->target_, table->loaded_columns(), table->target_.name,
                     table->warehouse_.job());
  }
}

void ExistingTable::RefuseStrayChildren(std::span<ExistingTable* const> all) const {
  if (options_.mode == Mode::kAppend) return;
  for (const Definition::Member& member : std::span(target_.definition->members).subspan(1)) {
    const auto is_it = [&](const ExistingTable* table) {
      return table->target_.name == member.name;
    };
    if (member.is_partition && member.kind == 'f' && target_.definition->on_greenplum) {
      throw Error(fmt::format("cannot change the rows of {}, whose partition {} is external",
                              target_.name.label(), member.name.label()));
    }
    if (member.is_partition || is_parent_alone_ || std::ranges::any_of(all, is_it)) continue;
    // Its rows would stay beside their new versions, and deleting them is more than was asked.
    throw Error(
        fmt::format("{} also shows the rows of {}, which inherits from it", target_.name.label(),
                    member.name.label()),
        "name that table too with --table, or leave its rows out of the source with --exclude");
  }
}

void ExistingTable::Lock(pg::Connection& session) {
  warehouse_.PrepareToChange(session, target_);
  // EXCLUSIVE keeps other writers out and lets readers in.
  const char* const mode = options_.mode == Mode::kAppend ? "ROW EXCLUSIVE" : "EXCLUSIVE";
  session.Execute(fmt::format("LOCK TABLE {} IN {} MODE", target_.name.sql(),
                              options_.truncate ? "ACCESS EXCLUSIVE" : mode));
  // The server cannot tell binary values of one width apart.
  const auto now = warehouse_.Describe(session, target_.name, Detail::kTarget);
  const auto shape = [](const Column& column) { return std::tie(column.name, column.type); };
  if (!now || !std::ranges::equal(now->columns, target_.columns, {}, shape, shape)) {
    throw Error(fmt::format("the columns of {} have just changed", target_.name.label()),
                "run the copy again");
  }
  target_ = *now;
}

void ExistingTable::Empty(pg::Connection& session, std::span<ExistingTable* const> parents_first) {
  const warehouse::LoadOptions& options = parents_first.front()->options_;
  if (options.mode != Mode::kReplace) return;
  std::vector<std::string> tables;
  for (const ExistingTable* table : parents_first | std::views::reverse) {
    table->RefuseCascade(session, parents_first);
    tables.push_back(table->target_.definition->own_rows_sql());
  }
  try {
    session.Execute(options.truncate
                        ? fmt::format("TRUNCATE {}", fmt::join(tables, ", "))
                        : fmt::format("DELETE FROM {}", fmt::join(tables, "; DELETE FROM ")));
  } catch (const pg::ServerError& error) {
    if (error.state() != "23503" && error.state() != "0A000") throw;
    const bool cannot_delete = error.state() == "0A000" && !options.truncate;
    throw Error(error.what(), cannot_delete
                                  ? "add --truncate"
                                  : "replace both tables in one copy, or use --mode merge");
  }
  for (const ExistingTable* table : parents_first) {
    const Definition& definition = *table->target_.definition;
    if (definition.has_triggers &&
        !session.Query(fmt::format("SELECT 1 FROM {} LIMIT 1", definition.own_rows_sql()))
             .empty()) {
      throw Error(
          fmt::format("a trigger or rule keeps the old rows of {}", table->target_.name.label()),
          "--truncate passes it by");
    }
  }
}

void ExistingTable::RefuseCascade(pg::Connection& session,
                                  std::span<ExistingTable* const> emptied) const {
  for (const Definition::Referrer& referrer : target_.definition->referrers) {
    const auto is_it = [&](const ExistingTable* table) {
      return table->target_.name == referrer.name;
    };
    if (!referrer.follows_deletes || std::ranges::any_of(emptied, is_it) ||
        session.Query(fmt::format("SELECT 1 FROM {} LIMIT 1", referrer.name.sql())).empty()) {
      continue;
    }
    throw Error(
        fmt::format(
            "replacing the rows of {} would delete or change rows of {}, through a foreign key",
            target_.name.label(), referrer.name.label()),
        "replace both tables in one copy, or use --mode merge");
  }
}

void ExistingTable::Fill(pg::Connection& session) const {
  if (!staging_) return;
  if (options_.mode == Mode::kMerge) {
    session.Execute(fmt::format("ANALYZE {} ({})", staging_->sql(), QuoteNames(key_)));
    Applier applier(session, {.key = key_}, {*staging_, loaded_columns(), staged_rows_}, target_,
                    Manner::kMerge);
    applier.Remove();
    applier.Write();
  } else {
    const std::string sql =
        fmt::format("{} SELECT * FROM {}", InsertInto(target_, loaded_columns()), staging_->sql());
    RequireAllRows(target_, session.Execute(sql).affected(), staged_rows_);
  }
  session.Execute("DROP TABLE " + staging_->sql());
}

void ExistingTable::Analyze(pg::Connection& session) const {
  if (options_.mode == Mode::kReplace || staged_rows_ >= KnownRows(session, target_.name) / 100) {
    session.Execute("ANALYZE " + target_.name.sql());
  }
}

}  // namespace caravan::postgres
