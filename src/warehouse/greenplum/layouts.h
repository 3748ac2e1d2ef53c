#pragma once

#include <string>

#include "warehouse/postgres/catalog.h"

namespace caravan::greenplum {

/// What a cluster has and the role may do, found by looking rather than from a version.
struct Cluster {
  int segments = 0;
  std::string segment_address;          // Of any one.
  bool has_classic_partitions = false;  // Greenplum 6's catalogs.
  bool is_utf8 = false;
  bool hashes_the_old_way = false;  // For new tables.
  std::string role;
  bool may_read_gpfdist = false;
  bool may_write_gpfdist = false;
  bool may_run_programs = false;

  static Cluster Of(pg::Connection& session);
};

/// Teaches the catalog reader this cluster's distribution, storage, partitions and sizes.
void AdaptDialect(const Cluster& cluster, postgres::Dialect& dialect);

/// `DISTRIBUTED BY ("id")`
std::string DistributionSql(const Definition::Distribution& distribution);

}  // namespace caravan::greenplum
