#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "health/query/session.h"

namespace caravan::health::query {

struct Relation {
  std::string sql;   // Its name as the session would write it.
  std::string root;  // Likewise of the partitioned table that it belongs to; else `sql`.
  std::map<std::string, int64_t> columns;  // With the OIDs of their types.
  double rows = 0;  // At the last ANALYZE. Citus's coordinator does not know.

  // Of the root.
  int64_t partitions = 0;  // Those that hold rows.
  std::set<std::string> partition_key;

  // On Citus.
  std::string distribution_column;  // Empty unless it is distributed.
  int64_t colocation = 0;
};

/// What the catalog and the statistics say of the tables in a query. Each fact is asked for once.
class Catalog {
 public:
  explicit Catalog(Session& session) : session_(session) {}

  /// By its name as SQL would have it. Null if there is none.
  const Relation* Find(const std::string& name);
  /// From 0 to 1; 0 if there are no statistics.
  double NullFraction(const Relation& relation, const std::string& column);
  /// Its size on disk, which a stale ANALYZE cannot hide.
  int64_t Bytes(const Relation& relation);
  /// What one sort or hash table may take before it spills.
  int64_t WorkMemory();

 private:
  std::optional<Relation> Read(const std::string& name);
  void ReadPartitioning(Relation& relation);

  Session& session_;
  std::map<std::string, std::optional<Relation>> relations_;
  std::map<std::pair<std::string, std::string>, double> null_fractions_;
  std::optional<int64_t> work_memory_;
};

}  // namespace caravan::health::query
