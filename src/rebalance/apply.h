#pragma once

// Carrying out a plan, with Citus's own functions.

#include <cstdint>
#include <string>
#include <vector>

#include "rebalance/citus.h"

namespace caravan::rebalance {

enum class Transfer : std::uint8_t {
  kOnline,    // By logical replication: writes go on.
  kBlocking,  // Writes to a shard group wait while it is copied.
};

/// For as long as the session lasts, no other Caravan rebalances this cluster. Refuses while
/// Citus's rebalancer runs, and clears away what an interrupted move has left.
void Claim(pg::Connection& session, Job& job);

/// Something that would fail, or make writes fail, during these moves.
struct Obstacle {
  std::string name;  // A table or a node.
  std::string reason;
};

/// Those to making the moves online.
std::vector<Obstacle> FindObstacles(pg::Connection& session, const CitusCluster& citus,
                                    const std::vector<Move>& moves);

/// Marks the draining nodes as such, gives every node the reference tables, and makes the moves one
/// at a time, with a line in the job's log for each. A move is all or nothing; an error says how
/// many were made.
void Apply(pg::Connection& session, const CitusCluster& citus, const std::vector<Move>& moves,
           Transfer transfer, Job& job);

}  // namespace caravan::rebalance
