#pragma once

// One catalog query on every node of a cluster, by way of the node that Caravan is connected to.
//
// A node is called `segment 3` or `worker db7:5432`. The one connected to has the empty name.

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "pg/result.h"

namespace caravan::health {

struct Server;

/// What could not be seen, and what would show it.
struct Gap {
  std::string reason;
  std::string remedy;
  bool spares_catalog = false;  // It is about users' tables alone.

  bool operator==(const Gap&) const = default;
};
using Gaps = std::vector<Gap>;

/// Citus's workers run it under the role's own search path. So it names the schema of any function
/// whose parameter types its arguments do not match exactly, lest a user's own be chosen.
struct NodeQuery {
  enum class Scope : std::uint8_t { kEverywhere, kHere, kElsewhere };

  std::vector<std::string> columns;
  std::string from;  // If it is to reach Greenplum's segments, just one table's or view's name.
  std::string where = "true";
  Scope scope = Scope::kEverywhere;
};

/// NULL reads as the empty text.
struct NodeRow : pg::Row {
  std::string node;
};

struct NodeRows {
  pg::Result result;
  std::vector<NodeRow> rows;
  std::set<std::string> silent;  // The workers that gave no answer.

  [[nodiscard]] auto begin() const { return rows.begin(); }
  [[nodiscard]] auto end() const { return rows.end(); }
};

/// A worker that gives no answer adds to `gaps`. A segment that gives none fails the query.
NodeRows AskNodes(Server& server, const NodeQuery& query, Gaps& gaps);

/// Runs a query of one value here or on a Citus worker, and returns that; empty if it has no row.
std::string AskNode(Server& server, const std::string& node, const std::string& sql);

/// A node's name, as SQL over a row of pg_dist_node.
inline constexpr const char* kCitusNodeName = R"(
  CASE groupid WHEN (SELECT groupid FROM pg_dist_local_group) THEN '' ELSE
    CASE groupid WHEN 0 THEN 'coordinator ' ELSE 'worker ' END || nodename || ':' || nodeport END)";

/// ` on segment 3`, or nothing for the node connected to.
std::string On(const std::string& node);

}  // namespace caravan::health
