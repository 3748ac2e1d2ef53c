#pragma once

#include <optional>

#include "warehouse/postgres/catalog.h"
#include "warehouse/postgres/copy_sink.h"
#include "warehouse/postgres/scan.h"
#include "warehouse/warehouse.h"

namespace caravan::postgres {

/// A PostgreSQL database. Its relatives derive from it, and override where they differ.
class Postgres : public warehouse::Warehouse {
 public:
  Postgres(pg::Connection connection, warehouse::Access access, Job& job);

  [[nodiscard]] std::string identity() const final { return identity_; }
  std::vector<std::unique_ptr<warehouse::TableSource>> OpenSources(
      const warehouse::TableChoice& choice, const Selection& selection) final;
  std::optional<Table> Describe(const TableName& name) final;
  std::unique_ptr<Destination> OpenDestination(const warehouse::LoadOptions& options) final;

  /// A session of the caller's own.
  pg::Connection Connect();
  /// Begins a transaction of its own if `session` is in none.
  std::optional<Table> Describe(pg::Connection& session, const TableName& name);

  [[nodiscard]] const pg::Address& address() const { return address_; }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] Job& job() const { return job_; }

  virtual Route ChooseLoadRoute(const Table& rows);
  virtual std::unique_ptr<Sink> OpenLoader(Load load, const Route& route);

 protected:
  virtual std::unique_ptr<warehouse::TableSource> OpenScan(Scan scan);

 private:
  std::optional<pg::Connection> spare_;
  pg::Address address_;
  Dialect dialect_;
  warehouse::Access access_;
  Job& job_;
  std::string identity_;
};

}  // namespace caravan::postgres
