#pragma once

#include <functional>
#include <optional>

#include "warehouse/postgres/catalog.h"
#include "warehouse/postgres/copy_sink.h"
#include "warehouse/postgres/scan.h"
#include "warehouse/warehouse.h"

namespace caravan::postgres {

/// On a cluster, less than this goes through the coordinator, which starts sooner.
inline constexpr int64_t kLargeTableBytes = 8 << 20;

/// Where and how a table that is about to be made keeps its rows.
struct Placement {
  std::string with;          // The user's storage options, in place of the source's.
  std::string distribution;  // The clause that CREATE TABLE ends with.
  /// Or what to do to the table afterwards. It must then be a committed, permanent one.
  std::function<void(pg::Connection&, const TableName&)> distribute;
  bool may_be_temporary = true;  // If it outlives its transaction.
};

/// A PostgreSQL database. Its relatives derive from it, and override where they differ.
class Postgres : public warehouse::Warehouse {
 public:
  Postgres(pg::Connection connection, warehouse::Access access, Job& job);

  [[nodiscard]] std::string identity() const final { return identity_; }
  std::string LastingIdentity() final;
  std::vector<std::unique_ptr<warehouse::TableSource>> OpenSources(
      const warehouse::TableChoice& choice, const Selection& selection) final;
  std::optional<Table> Describe(const TableName& name) final;
  std::unique_ptr<Destination> OpenDestination(const warehouse::LoadOptions& options) final;
  std::unique_ptr<warehouse::Backup> OpenBackup() final;
  std::unique_ptr<warehouse::Replica> OpenReplica(const warehouse::LoadOptions& options) final;
  std::unique_ptr<warehouse::Schemas> OpenSchemas(const warehouse::LoadOptions& options) final;

  /// A session of the caller's own.
  pg::Connection Connect();
  /// Begins a transaction of its own if `session` is in none.
  std::optional<Table> Describe(pg::Connection& session, const TableName& name,
                                Detail detail = Detail::kWhole);

  [[nodiscard]] const pg::Address& address() const { return address_; }
  [[nodiscard]] const warehouse::Access& access() const { return access_; }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] Job& job() const { return job_; }

  /// Decides where a new table keeps its rows. Turns `definition`, which is the source's, into the
  /// one that this kind of server can have.
  virtual Placement Place(Table& table, Definition& definition,
                          const warehouse::LoadOptions& options);
  /// The same for a table that stages `target`'s columns, to be joined to it by `key` if any.
  virtual Placement PlaceStaging(const Table& target, const std::vector<std::string>& key);
  /// Called in the publishing transaction, before it locks a table that exists.
  virtual void PrepareToChange(pg::Connection& /*session*/, const Table& /*target*/) {}
  /// Statements for the sessions that build hidden tables.
  [[nodiscard]] virtual std::string BuilderSettings() const;
  /// And for one that applies change sets.
  [[nodiscard]] virtual std::string ApplierSettings() const;
  /// SET LOCAL, on every node.
  virtual void SetEverywhere(pg::Connection& session, const std::string& assignment);
  [[nodiscard]] virtual bool is_cluster() const { return false; }
  [[nodiscard]] virtual bool has_autovacuum() const { return true; }

  /// `target` has just the columns that are loaded, and the weight of the rows. `key` is a merge's.
  virtual Route ChooseLoadRoute(const Table& target, const std::vector<std::string>& key,
                                const warehouse::LoadOptions& options);
  /// Whether the route's rows belong to the transaction of Load::session.
  [[nodiscard]] virtual bool LoadsInPlace(const Route& /*route*/) const { return true; }
  virtual std::unique_ptr<Sink> OpenLoader(Load load, const Route& route);

  /// `relations` is empty for a query.
  virtual std::shared_ptr<Snapshot> TakeSnapshot(pg::Connection leader,
                                                 std::span<const Relation> relations,
                                                 const Snapshot::Options& options);
  virtual std::unique_ptr<warehouse::TableSource> OpenScan(Scan scan);

 protected:
  /// The part of Place() for a server that is not Greenplum.
  static Placement PlaceOnHeap(Definition& definition, const warehouse::LoadOptions& options);

  /// For a relative's constructor.
  pg::Connection& first_session();
  Dialect& mutable_dialect() { return dialect_; }

 private:
  std::optional<pg::Connection> spare_;
  pg::Address address_;
  Dialect dialect_;
  warehouse::Access access_;
  Job& job_;
  std::string identity_;
};

/// For a server that cannot give `column` an identity: if it has one, it gets a default instead.
void MakeSerial(Definition& definition, const std::string& column);

/// `a=1, b=x` as the user wrote it, with each value quoted. Throws Error(kUsage).
std::string QuoteStorageOptions(std::string_view options);

/// Whether every row that Caravan finds valid is one that the server will take. Only then can a
/// route that loads many rows in one go honour --rejects.
bool IsJudgedHere(const Table& target);

}  // namespace caravan::postgres
