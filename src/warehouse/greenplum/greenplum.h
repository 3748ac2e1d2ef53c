#pragma once

#include <memory>

#include "warehouse/greenplum/layouts.h"
#include "warehouse/greenplum/routes.h"
#include "warehouse/postgres/postgres.h"
#include "warehouse/postgres/sharing.h"
#include "warehouse/postgres/write_counters.h"

namespace caravan::greenplum {

/// Greenplum 6 and 7, Greengage and Apache Cloudberry.
class Greenplum final : public postgres::Postgres,
                        public postgres::WriteCounters,
                        public postgres::Sharing {
 public:
  Greenplum(pg::Connection connection, const warehouse::Access& access, Job& job);

  postgres::Placement Place(Table& table, Definition& definition,
                            const warehouse::LoadOptions& options) override;
  postgres::Placement PlaceStaging(const Table& target,
                                   const std::vector<std::string>& key) override;
  [[nodiscard]] std::string BuilderSettings() const override;
  [[nodiscard]] std::string ApplierSettings() const override { return BuilderSettings(); }
  std::map<uint32_t, std::string> ReadWitnesses(pg::Connection& session,
                                                std::span<const uint32_t> relations) override;
  std::map<uint32_t, int64_t> CountWrites(pg::Connection& session,
                                          std::span<const uint32_t> relations) override;
  [[nodiscard]] bool is_cluster() const override { return true; }
  [[nodiscard]] bool has_autovacuum() const override { return false; }
  Route ChooseLoadRoute(const Table& target, const std::vector<std::string>& key,
                        const warehouse::LoadOptions& options) override;
  std::unique_ptr<Sink> OpenLoader(postgres::Load load, const Route& route) override;

  std::string WhyUnshared(const postgres::Scan& scan) override;
  std::vector<postgres::Scan> Locate(const postgres::Scan& scan) override;
  [[nodiscard]] int CountHomes(const Definition& table) const override;
  [[nodiscard]] std::string HomeCondition(int number, int count) const override;
  [[nodiscard]] bool HasRoutesForPieces() const override { return true; }
  [[nodiscard]] std::string AnywhereClause() const override { return "DISTRIBUTED RANDOMLY"; }

 protected:
  std::shared_ptr<postgres::Snapshot> TakeSnapshot(
      pg::Connection leader, std::span<const postgres::Relation> relations,
      const postgres::Snapshot::Options& options) override;
  std::unique_ptr<warehouse::TableSource> OpenScan(postgres::Scan scan) override;

 private:
  void Distribute(const Table& table, Definition& definition,
                  const warehouse::LoadOptions& options);
  void AdaptStorage(Definition& definition, bool overridden) const;

  Cluster cluster_;
  Routes routes_;
};

}  // namespace caravan::greenplum
