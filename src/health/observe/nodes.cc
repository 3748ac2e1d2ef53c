#include "health/observe/nodes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/names.h"
#include "health/server.h"

namespace caravan::health {
namespace {

using Scope = NodeQuery::Scope;

/// Rows of (node, success, result), from running $1 on each other node that meets `condition`.
std::string OnCitusNodes(std::string_view condition) {
  return fmt::format(R"((
    WITH chosen AS (
      SELECT {} AS node, nodename, nodeport FROM pg_dist_node
      WHERE isactive AND noderole = 'primary'
        AND nodecluster = current_setting('citus.cluster_name'))
    SELECT node, success, result
    FROM (SELECT array_agg(nodename) AS names, array_agg(nodeport) AS ports,
                 array_agg($1::text) AS commands FROM chosen WHERE node <> '' AND {}) asked,
         master_run_on_worker(names, ports, commands, true)
    JOIN chosen ON (nodename, nodeport) = (node_name, node_port)) answers)",
                     kCitusNodeName, condition);
}

}  // namespace

NodeRows AskNodes(Server& server, const NodeQuery& query, Gaps& gaps) {
  std::vector<std::string> texts;
  std::vector<std::string> unpacked;
  for (const std::string& column : query.columns) {
    unpacked.push_back(fmt::format("cells ->> {}", texts.size()));
    texts.push_back(fmt::format("pg_catalog.concat({})", column));
  }
  const std::string columns = fmt::to_string(fmt::join(texts, ", "));

  // After the columns come the node, and its error if it has one.
  std::vector<std::string> selects;
  std::vector<std::string> parameters;
  selects.push_back(fmt::format("SELECT {}, ''::text, NULL::text FROM {} WHERE {}", columns,
                                query.from,
                                query.scope == Scope::kElsewhere ? "false" : query.where));
  if (query.scope != Scope::kHere && server.is_greenplum()) {
    selects.push_back(fmt::format(
        "SELECT {}, 'segment ' || gp_execution_segment(), NULL FROM gp_dist_random('{}') WHERE {}",
        columns, query.from, query.where));
  } else if (query.scope != Scope::kHere && server.is_citus()) {
    parameters.push_back(
        fmt::format("SELECT coalesce(pg_catalog.json_agg(ARRAY[{}]), '[]') FROM {} WHERE {}",
                    columns, query.from, query.where));
    selects.push_back(fmt::format(
        R"(SELECT {}, node, CASE WHEN NOT success THEN result END FROM {},
           jsonb_array_elements(CASE WHEN success THEN result ELSE '[[]]' END::jsonb) cells)",
        fmt::join(unpacked, ", "), OnCitusNodes("true")));
  }

  NodeRows answer{
      server.connection.Query(fmt::to_string(fmt::join(selects, " UNION ALL ")), parameters)};
  const int node = static_cast<int>(query.columns.size());
  for (const pg::Row row : answer.result) {
    if (row.IsNull(node + 1)) {
      answer.rows.push_back({row, row.Text(node)});
    } else {
      answer.silent.insert(row.Text(node));
      gaps.push_back(
          {fmt::format("{} gave no answer: {}", row.Text(node), Trim(row.Text(node + 1))),
           "Look again once that node answers."});
    }
  }
  return answer;
}

std::string AskNode(Server& server, const std::string& node, const std::string& sql) {
  if (node.empty()) {
    const pg::Result result = server.connection.Query(sql);
    return result.empty() ? "" : result[0].Text(0);
  }
  const pg::Result answer = server.connection.Query(
      "SELECT success, result FROM " + OnCitusNodes("node = $2"), {sql, node});
  if (answer.empty()) throw Error(node + " has left the cluster");
  if (!answer[0].Bool(0)) throw Error(answer[0].Text(1));
  return answer[0].Text(1);
}

std::string On(const std::string& node) { return Clause(" on {}", node); }

}  // namespace caravan::health
