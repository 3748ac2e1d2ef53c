#pragma once

#include "warehouse/citus/shards.h"
#include "warehouse/postgres/postgres.h"
#include "warehouse/postgres/sharing.h"
#include "warehouse/postgres/write_counters.h"

namespace caravan::citus {

/// PostgreSQL with the Citus extension.
class Citus final : public postgres::Postgres,
                    public postgres::WriteCounters,
                    public postgres::Sharing {
 public:
  Citus(pg::Connection connection, const warehouse::Access& access, Job& job);

  postgres::Placement Place(Table& table, Definition& definition,
                            const warehouse::LoadOptions& options) override;
  postgres::Placement PlaceStaging(const Table& target,
                                   const std::vector<std::string>& key) override;
  void PrepareToChange(pg::Connection& session, const Table& target) override;
  [[nodiscard]] std::string BuilderSettings() const override;
  [[nodiscard]] std::string ApplierSettings() const override;
  void SetEverywhere(pg::Connection& session, const std::string& assignment) override;
  std::map<uint32_t, int64_t> CountWrites(pg::Connection& session,
                                          std::span<const uint32_t> relations) override;
  [[nodiscard]] bool is_cluster() const override { return true; }
  Route ChooseLoadRoute(const Table& target, const std::vector<std::string>& key,
                        const warehouse::LoadOptions& options) override;
  [[nodiscard]] bool LoadsInPlace(const Route& route) const override;
  std::unique_ptr<Sink> OpenLoader(postgres::Load load, const Route& route) override;

  std::string WhyUnshared(const postgres::Scan& scan) override;
  std::vector<postgres::Scan> Locate(const postgres::Scan& scan) override;
  [[nodiscard]] int CountHomes(const Definition& table) const override;
  [[nodiscard]] postgres::Estimate ReadPlan(std::span<const std::string> plan) const override;
  void AskEverywhere(pg::Connection& session, const std::string& sql) const override;

 protected:
  std::shared_ptr<postgres::Snapshot> TakeSnapshot(
      pg::Connection leader, std::span<const postgres::Relation> relations,
      const postgres::Snapshot::Options& options) override;
  std::unique_ptr<warehouse::TableSource> OpenScan(postgres::Scan scan) override;

 private:
  /// `preference` says why the coordinator would do as well, and `obstacle` why it must.
  Route Choose(const std::string& label, const std::string& preference, std::string obstacle);

  Workers workers_;
};

}  // namespace caravan::citus
