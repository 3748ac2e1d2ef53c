#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// What the planner expects of a query.
struct Estimate {
  double rows = 0;
  double width = 0;

  /// From one line of EXPLAIN.
  static Estimate Of(const std::string& line);
};

/// How a warehouse lets several processes share one read or one load. These are PostgreSQL's
/// answers; its relatives derive from it.
class Sharing {
 public:
  static Sharing& Of(Postgres& warehouse);

  virtual ~Sharing() = default;

  /// Why no other process could read `scan` under its snapshot; empty if one can.
  virtual std::string WhyUnshared(const Scan& /*scan*/) { return ""; }
  /// The same rows, on the servers whose snapshots hold for them.
  virtual std::vector<Scan> Locate(const Scan& scan) { return {scan}; }
  /// Over how many segments or shards the rows are spread; 0 if they are not.
  [[nodiscard]] virtual int CountHomes(const Definition& /*table*/) const { return 0; }
  /// For the rows of one of `count` groups of those. Empty if Locate() gives each a part instead.
  [[nodiscard]] virtual std::string HomeCondition(int /*number*/, int /*count*/) const {
    return "";
  }
  /// Whether OpenScan() may know a quicker way than COPY for the query of a piece.
  [[nodiscard]] virtual bool HasRoutesForPieces() const { return false; }
  [[nodiscard]] virtual Estimate ReadPlan(std::span<const std::string> plan) const {
    return Estimate::Of(plan.front());
  }
  /// Ends a CREATE TABLE whose rows may be anywhere.
  [[nodiscard]] virtual std::string AnywhereClause() const { return ""; }
  /// Runs a query on each server that a stager may have a session on.
  virtual void AskEverywhere(pg::Connection& session, const std::string& sql) const {
    session.Query(sql);
  }
};

}  // namespace caravan::postgres
