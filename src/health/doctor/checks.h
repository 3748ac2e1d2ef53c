#pragma once

// To add a check, write a function, declare it here and give it a row in checks.cc.

#include <span>
#include <string_view>

#include "warehouse/kind.h"

namespace caravan::health::doctor {

struct Exam;

struct Check {
  std::string_view name;
  std::string_view title;
  unsigned kinds;  // A bit for each kind of server that it is for.
  void (*run)(Exam&);
  bool needs_segments = true;  // If not, Greenplum's coordinator can answer it alone.

  [[nodiscard]] bool IsFor(warehouse::Kind kind) const {
    return (kinds >> static_cast<unsigned>(kind) & 1) != 0;
  }
};

/// In the order that they run, which also ranks findings of the same severity.
std::span<const Check> AllChecks();

// check_nodes.cc
void CheckSegments(Exam& exam);
void CheckWorkers(Exam& exam);
void CheckSlowNodes(Exam& exam);
// check_mirrors.cc
void CheckMirrors(Exam& exam);
// check_sessions.cc
void CheckIdleTransactions(Exam& exam);
void CheckLongTransactions(Exam& exam);
void CheckLockChains(Exam& exam);
// check_exports.cc
void CheckExports(Exam& exam);
// check_horizon.cc
void CheckWraparound(Exam& exam);
void CheckPreparedTransactions(Exam& exam);
void CheckSlots(Exam& exam);
// check_spill.cc
void CheckSpills(Exam& exam);
void CheckSpillLimits(Exam& exam);
// check_resources.cc
void CheckResourceQueues(Exam& exam);
void CheckResourceGroups(Exam& exam);
// check_skew.cc
void CheckSkew(Exam& exam);
void CheckDistributionKeys(Exam& exam);
// check_bloat.cc
void CheckHeapBloat(Exam& exam);
void CheckCatalogBloat(Exam& exam);
void CheckAppendOptimizedBloat(Exam& exam);
// check_statistics.cc
void CheckMissingStatistics(Exam& exam);
void CheckStaleStatistics(Exam& exam);
// check_tablespaces.cc
void CheckTablespaces(Exam& exam);
// check_shards.cc
void CheckUnevenNodes(Exam& exam);
void CheckHotTenants(Exam& exam);
void CheckUnmovableShards(Exam& exam);
// check_joins.cc
void CheckColocation(Exam& exam);
void CheckReferenceTables(Exam& exam);
// check_routes.cc
void CheckRoutes(Exam& exam);

}  // namespace caravan::health::doctor
