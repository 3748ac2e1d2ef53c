#include "warehouse/postgres/workshop.h"

#include <fmt/format.h>

#include "warehouse/postgres/loading.h"

namespace caravan::postgres {

Workshop::Workshop(Postgres& warehouse, const warehouse::LoadOptions& options, Delegate* delegate)
    : warehouse_(warehouse),
      options_(options),
      delegate_(delegate),
      prerequisites_(warehouse.job(), options.faithful),
      steward_(options, warehouse.job()) {}

std::unique_ptr<Sink> Workshop::Add(pg::Connection& session, Table rows,
                                    std::function<void()> starting) {
  for (const Column& column : rows.columns) RequireShortName(column.name);
  if (!options_.key.empty()) rows.primary_key = rows.Select(options_.key).column_names();
  prerequisites_.Plan(session, rows);
  // Only a text file's types are guesses.
  const std::string hint =
      rows.definition ? "" : "choose the column's type with --cast COLUMN=TYPE";
  NewTable& table = tables_.emplace_back(std::move(rows), options_, warehouse_, names_, steward_);
  if (delegate_ != nullptr) {
    table.placement().distribution = delegate_->CreateClause(table.placement().distribution);
  }
  const Route route = warehouse_.ChooseLoadRoute(table.table(), {}, options_);
  const auto start = [this, &table, route, hint, starting = std::move(starting)] {
    starting();
    table.Create(*builders().Acquire());
    return OpenLoading({.relation = table.hidden(), .hint = hint, .pool = &builders()},
                       table.table().name, table.table().columns, route);
  };
  return std::make_unique<TableSink>(
      table.table().name.label(), route, start,
      [this, &table](const Staged& staged) { table.Complete(builders(), staged.rows); });
}

void Workshop::Open(pg::Connection& session) {
  names_.Claim(session);
  prerequisites_.Create(session);
}

TableSink::Loading Workshop::OpenLoading(Load load, const TableName& name,
                                         const std::vector<Column>& columns, const Route& route) {
  if (delegate_ != nullptr) return {delegate_->OpenLoader(load.relation, name, columns, names_)};
  return postgres::OpenLoading(warehouse_, std::move(load), name, columns, route);
}

void Workshop::Link(pg::Connection& session) {
  Counterparts counterparts;
  for (const NewTable& table : tables_) {
    counterparts.insert(table.counterparts().begin(), table.counterparts().end());
  }
  for (NewTable& table : tables_) table.Link(session, counterparts);
}

void Workshop::Reveal(pg::Connection& session) {
  if (!tables_.empty()) names_.Reveal(session, warehouse_.dialect().takes_scripts);
}

void Workshop::Abandon(bool with_prerequisites) {
  builders_.reset();
  try {
    pg::Connection session(warehouse_.address(), {});
    names_.Drop(session);
    if (with_prerequisites) prerequisites_.Undo(session);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run will do it.
  }
}

pg::Pool& Workshop::builders() {
  const std::scoped_lock lock(mutex_);
  if (builders_) return *builders_;
  const auto prepare = [this](pg::Connection& builder) {
    builder.Execute(warehouse_.BuilderSettings());
  };
  builders_ = std::make_unique<pg::Pool>(warehouse_.Connect(), prepare, warehouse_.job());
  prepare(builders_->first());
  return *builders_;
}

void RequireShortName(const std::string& name) {
  if (name.size() <= kMaxNameBytes) return;
  throw Error(
      fmt::format("the name {} is longer than PostgreSQL's {} bytes", Excerpt(name), kMaxNameBytes),
      "choose another: --into names a table, and AS in --query a column");
}

}  // namespace caravan::postgres
