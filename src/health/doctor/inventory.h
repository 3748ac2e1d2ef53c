#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/names.h"
#include "health/observe/nodes.h"

namespace caravan::health::doctor {

/// Sizes and counters, of one copy of the rows.
struct Usage {
  int64_t bytes = 0;  // Without indexes or TOAST.
  int64_t toast_bytes = 0;
  int64_t live = 0;
  int64_t dead = 0;
  int64_t modified = 0;  // Since the last ANALYZE. Greenplum never resets it.
  int64_t scans = 0;     // Of the table or an index, since the counters were reset.
  // As of the last VACUUM or ANALYZE.
  int64_t known_bytes = 0;
  int64_t known_rows = 0;

  [[nodiscard]] int64_t total_bytes() const { return bytes + toast_bytes; }
};

struct Shard {
  int64_t id = 0;
  std::string node;
  bool is_isolated = false;  // It holds one tenant.
};

/// A table, partition, materialized view or catalog of this database.
struct Relation : Usage {
  enum class Spread : std::uint8_t { kLocal, kHashed, kRandom, kReplicated };
  enum class Storage : std::uint8_t { kHeap, kAppendOptimized, kOther };

  uint32_t oid = 0;
  TableName name;
  uint32_t root = 0;  // The table that it is a partition of, at any depth; or itself.
  bool is_catalog = false;
  bool is_view = false;
  bool is_readable = false;
  bool has_autovacuum = false;
  bool is_unmeasured = false;  // A part of it was locked or out of reach, and its Usage is empty.
  Storage storage = Storage::kOther;
  int fillfactor = 100;
  std::string tablespace;

  Spread spread = Spread::kLocal;
  std::vector<int> key;  // Column numbers.
  int width = 0;         // The segments that it is spread over.
  int colocation = 0;
  std::vector<Shard> shards;   // In the order of their hashes.
  std::vector<int64_t> parts;  // The bytes on each segment, or in each shard.
  int64_t padding = 0;         // The last page of each part, which may be all but empty.

  /// Where its statistics are: itself, or on Citus its largest shard or copy.
  struct Sample {
    std::string node;
    uint32_t oid = 0;
    int64_t bytes = 0;
  } sample;
};

/// A table together with its partitions.
struct Family {
  const Relation* root = nullptr;
  const Relation* largest = nullptr;
  int64_t bytes = 0;
  int64_t padding = 0;
  std::vector<int64_t> parts;
  bool is_unmeasured = false;
};

struct Inventory {
  int64_t page_bytes = 0;
  int segments = 0;
  std::map<uint32_t, Relation> relations;
  std::vector<Family> families;               // All but the catalog's.
  std::map<std::string, int64_t> node_bytes;  // Of the shards that Citus could move.
};

/// Takes a fixed number of queries, reads no rows of any table, and passes over those that are
/// locked, with a gap to say so.
Inventory ReadInventory(Server& server, Gaps& gaps);

/// The part of that which fills in Usage, for `relations` that are otherwise complete.
void MeasureOnGreenplum(Server& server, Inventory& inventory);
void MeasureOnNodes(Server& server, Inventory& inventory, Gaps& gaps);

/// SQL for the relations of this database that are, or are about to be, locked against readers.
inline constexpr const char* kLockedRelations = R"(
  SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND locktype = 'relation'
    AND database NOT IN (SELECT oid FROM pg_database WHERE datname <> current_database()))";

}  // namespace caravan::health::doctor
