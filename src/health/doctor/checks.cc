#include "health/doctor/checks.h"

#include <array>

namespace caravan::health::doctor {
namespace {

using warehouse::Kind;

constexpr unsigned kGreenplum = 1U << static_cast<unsigned>(Kind::kGreenplum);
constexpr unsigned kCitus = 1U << static_cast<unsigned>(Kind::kCitus);
constexpr unsigned kClusters = kGreenplum | kCitus;
constexpr unsigned kAll = ~0U;

constexpr auto kChecks = std::to_array<Check>({
    {"segments", "Segments that are down or on mirrors", kGreenplum, CheckSegments, false},
    {"workers", "Workers that are down or out of step", kCitus, CheckWorkers},
    {"wraparound", "Transaction ID wraparound", kAll, CheckWraparound},
    {"lock-chain", "Sessions that block others", kAll, CheckLockChains},
    {"idle-in-transaction", "Sessions idle in a transaction", kAll, CheckIdleTransactions, false},
    {"long-transaction", "Transactions that hold back vacuum", kAll, CheckLongTransactions, false},
    {"spill", "Queries that spill to disk", kAll, CheckSpills},
    {"single-stream-export", "Exports in one stream", kAll, CheckExports},
    {"prepared-transaction", "Forgotten prepared transactions", kAll, CheckPreparedTransactions},
    {"inactive-slot", "Replication slots that nobody reads", kAll, CheckSlots},
    {"slow-node", "Segments, workers or hosts that are slow", kClusters, CheckSlowNodes},
    {"resource-queues", "Resource queues", kGreenplum, CheckResourceQueues},
    {"resource-groups", "Resource groups", kGreenplum, CheckResourceGroups},
    {"skew", "Tables spread unevenly", kClusters, CheckSkew},
    {"distribution-key", "Keys with many NULLs or few values", kClusters, CheckDistributionKeys},
    {"uneven-nodes", "Workers with more than their share", kCitus, CheckUnevenNodes},
    {"hot-tenant", "Tenants that dominate", kCitus, CheckHotTenants},
    {"catalog-bloat", "Bloat in the catalog", kAll, CheckCatalogBloat},
    {"heap-bloat", "Bloat in heap tables", kAll, CheckHeapBloat},
    {"append-optimized-bloat", "Bloat in append-optimized tables", kGreenplum,
     CheckAppendOptimizedBloat},
    {"missing-statistics", "Tables with no statistics", kAll, CheckMissingStatistics},
    {"stale-statistics", "Tables with stale statistics", kAll, CheckStaleStatistics},
    {"spill-limits", "Limits on spill files", kAll, CheckSpillLimits},
    {"mirrors", "Mirrors, and the loss of a host", kGreenplum, CheckMirrors, false},
    {"tablespace", "Tables on the wrong disks", kAll, CheckTablespaces},
    {"unmovable-shards", "Shards that cannot move online", kCitus, CheckUnmovableShards},
    {"colocation", "Tables that could be co-located", kCitus, CheckColocation},
    {"reference-table", "Tables that could be reference tables", kCitus, CheckReferenceTables},
    {"routes", "Routes for caravan copy", kAll, CheckRoutes},
});

}  // namespace

std::span<const Check> AllChecks() { return kChecks; }

}  // namespace caravan::health::doctor
