#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "warehouse/postgres/delegate.h"
#include "warehouse/postgres/new_table.h"
#include "warehouse/postgres/prerequisites.h"
#include "warehouse/postgres/table_sink.h"

namespace caravan::postgres {

/// Builds new tables under hidden names, by many sessions, for one transaction to publish.
class Workshop {
 public:
  /// `options` must outlive it.
  Workshop(Postgres& warehouse, const warehouse::LoadOptions& options,
           Delegate* delegate = nullptr);

  /// Plans a table with a qualified name, and changes nothing. Its sink first calls `starting`.
  std::unique_ptr<Sink> Add(pg::Connection& session, Table rows, std::function<void()> starting);
  /// Before any sink starts: makes the schemas and types that they need. The hidden tables count
  /// as a live run's for as long as `session` lasts.
  void Open(pg::Connection& session);

  /// As the function of that name, unless the rows are a delegate's to bring.
  TableSink::Loading OpenLoading(Load load, const TableName& name,
                                 const std::vector<Column>& columns, const Route& route);

  /// These two are for the publishing transaction.
  void Link(pg::Connection& session);
  void Reveal(pg::Connection& session);

  /// Drops the hidden tables, once the publishing session has gone. Never throws.
  void Abandon(bool with_prerequisites);

  [[nodiscard]] HiddenNames& names() { return names_; }
  [[nodiscard]] const NewTable& table(size_t number) const { return tables_[number]; }
  /// Sessions that commit on their own.
  pg::Pool& builders();

 private:
  Postgres& warehouse_;
  const warehouse::LoadOptions& options_;
  Delegate* delegate_;
  HiddenNames names_;
  Prerequisites prerequisites_;
  Steward steward_;
  std::mutex mutex_;
  std::unique_ptr<pg::Pool> builders_;
  std::deque<NewTable> tables_;
};

/// Throws unless PostgreSQL would keep all of it.
void RequireShortName(const std::string& name);

}  // namespace caravan::postgres
