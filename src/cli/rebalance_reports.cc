#include "cli/rebalance_reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "health/document/layout.h"
#include "rebalance/files.h"

namespace caravan::cli {
namespace {

using namespace rebalance;

constexpr size_t kMovesToList = 20;

using Rows = std::vector<std::vector<std::string>>;

/// `alignment` has an l or an r for each column.
std::string Columns(Rows rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = document::Printable(row[column]);
      std::ranges::replace(row[column], '\n', ' ');
      widths[column] = std::max(widths[column], document::Width(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text += alignment[column] == 'l' ? fmt::format("  {:<{}}", row[column], widths[column])
                                       : fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string Bar(double amount, double longest) {
  constexpr int kWidth = 16;
  const auto length = longest > 0 ? std::lround(kWidth * std::min(amount / longest, 1.0)) : 0;
  return fmt::format("[{:{}}]", std::string(length, '#'), kWidth);
}

std::string Percent(double level) { return fmt::format("{:.0f}%", 100 * level); }

std::string MeasureName(const Cluster& cluster) {
  if (cluster.measure() == Measure::kCost) return "cost";
  return cluster.measure() == Measure::kSize ? "size" : "count";
}

std::string NodeBars(const ShardReport& report) {
  // A node that takes no shards has no level. Its bar is that of a node of average capacity.
  double cost = 0;
  for (const NodeLoad& load : report.before.nodes) cost += load.cost;
  const auto takers =
      static_cast<double>(std::ranges::count_if(report.cluster.nodes, &Node::takes_shards));
  const double longest = std::max(report.before.fullest, report.after.fullest);
  Rows rows{{"node", "before", "", "", "after"}};
  for (size_t index = 0; const Node& node : report.cluster.nodes) {
    auto& row = rows.emplace_back(1, node.name);
    for (const NodeLoad& load : {report.before.nodes[index], report.after.nodes[index]}) {
      const double level =
          node.takes_shards() || cost == 0 ? load.level : load.cost * takers / cost;
      row.insert(row.end(), {Bar(level, longest), node.takes_shards() ? Percent(level) : "drain",
                             Bytes(load.bytes)});
    }
    ++index;
  }
  return Columns(std::move(rows), "llrrlrr");
}

std::string Comparison(const ShardReport& report) {
  const bool drains = !report.before.misplaced.empty();
  const auto row = [&](const char* name, const std::vector<Move>& moves, const Assessment& after) {
    return std::vector<std::string>{name,
                                    Count(std::ssize(moves)),
                                    Bytes(BytesOf(report.cluster, moves)),
                                    Percent(after.fullest),
                                    Percent(after.emptiest),
                                    Percent(after.fullest_in_a_group),
                                    drains ? Bytes(after.misplaced_bytes) : ""};
  };
  return Columns({{"plan", "moves", "to move", "fullest", "emptiest", "fullest in a group",
                   drains ? "left to drain" : ""},
                  row("none", {}, report.before),
                  row("Caravan", report.plan.moves, report.after),
                  row(report.citus_was_asked ? "Citus" : "Citus, by its rules", report.citus_moves,
                      report.after_citus)},
                 "lrrrrrr");
}

std::string MoveList(const ShardReport& report) {
  const std::vector<Move>& moves = report.plan.moves;
  if (moves.empty()) return {};
  Rows rows{{"shard", "size", "from", "to"}};
  for (const Move& move : std::span(moves).first(std::min(moves.size(), kMovesToList))) {
    const Shard& shard = report.cluster.shards[move.shard];
    rows.push_back({shard.id, Bytes(shard.bytes), report.cluster.nodes[move.from].name,
                    report.cluster.nodes[move.to].name});
  }
  std::string text = '\n' + Columns(std::move(rows), "lrll");
  if (moves.size() <= kMovesToList) return text;
  return text + fmt::format("  and {} more; --json lists them all\n",
                            Count(static_cast<int64_t>(moves.size() - kMovesToList)));
}

std::string Conclusion(const ShardReport& report, double seconds) {
  const std::vector<Move>& moves = report.plan.moves;
  if (moves.empty()) return "Nothing to move\n";
  std::string what = fmt::format("{} ({})", Count(std::ssize(moves), "shard group"),
                                 Bytes(BytesOf(report.cluster, moves)));
  if (report.reference_bytes > 0)
    what += fmt::format(" and {} of reference tables", Bytes(report.reference_bytes));
  if (report.applied) return fmt::format("Moved {} in {}\n", what, Duration(seconds));
  return fmt::format("Would move {}{}\n", what, report.strategy.empty() ? "" : "; --apply does so");
}

Json Id(const Shard& shard) { return shard.id_is_number ? Json::parse(shard.id) : Json(shard.id); }

Json Evenness(const Assessment& assessment) {
  return {{"fullest", assessment.fullest},
          {"emptiest", assessment.emptiest},
          {"fullest_in_a_group", assessment.fullest_in_a_group},
          {"misplaced",
           {{"shards", assessment.misplaced.size()}, {"bytes", assessment.misplaced_bytes}}}};
}

Json MovesFacts(const Cluster& cluster, const std::vector<Move>& moves) {
  Json list = Json::array();
  for (const Move& move : moves) {
    Json& facts = list.emplace_back();
    facts["shard"] = Id(cluster.shards[move.shard]);
    facts["from"] = cluster.nodes[move.from].name;
    facts["to"] = cluster.nodes[move.to].name;
    facts["bytes"] = cluster.shards[move.shard].bytes;
  }
  return list;
}

Json Facts(const ShardReport& report, double seconds) {
  const Cluster& cluster = report.cluster;
  const auto load = [](const NodeLoad& it) {
    return Json{{"shards", it.shards}, {"bytes", it.bytes}, {"cost", it.cost}, {"level", it.level}};
  };
  Json nodes = Json::array();
  for (size_t index = 0; const Node& node : cluster.nodes) {
    nodes.push_back({{"name", node.name},
                     {"capacity", node.capacity},
                     {"draining", node.draining},
                     {"before", load(report.before.nodes[index])},
                     {"after", load(report.after.nodes[index])}});
    ++index;
  }
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json oversized = Json::array();
  for (const Oversized& each : report.oversized) {
    const Shard& shard = cluster.shards[each.shard];
    oversized.push_back({{"shard", Id(shard)},
                         {"level", each.level},
                         {"in_group", each.in_group},
                         {"table", or_null(shard.table)},
                         {"tenant", or_null(shard.tenant)}});
  }
  Json obstacles = Json::array();
  for (const Obstacle& each : report.obstacles)
    obstacles.push_back({{"name", each.name}, {"reason", each.reason}});

  // An object that grows copies its values, so the long lists go in last.
  Json facts{{"kind", "citus"},
             {"applied", report.applied},
             {"strategy", or_null(report.strategy)},
             {"by", MeasureName(cluster)},
             {"threshold", cluster.settings.threshold},
             {"bytes", BytesOf(cluster, report.plan.moves)},
             {"reference_bytes", report.reference_bytes},
             {"before", Evenness(report.before)},
             {"after", Evenness(report.after)},
             {"nodes", std::move(nodes)},
             {"moves", nullptr},
             {"citus",
              {{"asked", report.citus_was_asked},
               {"bytes", BytesOf(cluster, report.citus_moves)},
               {"after", Evenness(report.after_citus)}}},
             {"oversized", nullptr},
             {"obstacles", std::move(obstacles)},
             {"seconds", seconds},
             {"notes", nullptr}};
  facts["moves"] = MovesFacts(cluster, report.plan.moves);
  facts["citus"]["moves"] = MovesFacts(cluster, report.citus_moves);
  facts["oversized"] = std::move(oversized);
  return facts;
}

std::string HostBars(const std::vector<HostLoad>& before, const std::vector<HostLoad>& after) {
  int longest = 0;
  for (size_t host = 0; host < before.size(); ++host) {
    longest = std::max({longest, before[host].primaries, after[host].primaries});
  }
  Rows rows{{"host", "before", "primaries", "mirrors", "after", "primaries", "mirrors"}};
  for (size_t host = 0; host < before.size(); ++host) {
    auto& row = rows.emplace_back(1, before[host].host);
    for (const HostLoad& load : {before[host], after[host]}) {
      row.insert(row.end(),
                 {Bar(load.primaries, longest), Count(load.primaries), Count(load.mirrors)});
    }
  }
  return Columns(std::move(rows), "llrrlrr");
}

std::string Describe(const Failure& failure) {
  if (failure.lost > 0) {
    return fmt::format("if {} fails, the cluster stops: {} would have no segment left",
                       failure.host, Count(failure.lost, "content"));
  }
  return fmt::format("if {} fails, {} runs {} {}", failure.host, failure.busiest, failure.primaries,
                     failure.primaries == 1 ? "primary" : "primaries");
}

Json Facts(const Failure& failure) {
  return {{"host", failure.host},
          {"lost", failure.lost},
          {"busiest", failure.busiest},
          {"primaries", failure.primaries}};
}

Json Facts(const SegmentMove& move) {
  return {{"dbid", move.to.dbid},
          {"content", move.to.content},
          {"preferred_role", move.to.prefers_primary ? "p" : "m"},
          {"from", move.from.hostname.empty() ? Json() : Json(move.from.hostname)},
          {"to", move.to.hostname},
          {"port", move.to.port},
          {"datadir", move.to.datadir}};
}

}  // namespace

void PrintRebalance(const ShardReport& report, double seconds,
                    const std::vector<std::string>& notes, const Console& console) {
  const Cluster& cluster = report.cluster;
  const std::string text =
      fmt::format("{} on {}, by {}; 100% is a node's fair share\n\n{}\n{}{}\n{}",
                  Count(std::ssize(cluster.shards), "shard group"),
                  Count(std::ssize(cluster.nodes), "node"), MeasureName(cluster), NodeBars(report),
                  Comparison(report), MoveList(report), Conclusion(report, seconds));
  console.Print(text, console.json ? Facts(report, seconds) : Json(), notes);
}

void PrintRebalance(const SegmentReport& report, double seconds,
                    const std::vector<std::string>& notes, const Console& console) {
  const SegmentPlan& plan = report.plan;
  const std::vector<HostLoad> before = HostLoads(report.before, plan.hosts);
  const std::vector<HostLoad> after = HostLoads(plan.procedure.after, plan.hosts);
  const Failure failure_before = WorstFailure(report.before, plan.hosts);
  const Failure failure_after = WorstFailure(plan.procedure.after, plan.hosts);
  const char* const mirroring = plan.mirroring == Mirroring::kGroup ? "group" : "spread";

  const auto load = [](const HostLoad& it) {
    return Json{{"primaries", it.primaries}, {"mirrors", it.mirrors}};
  };
  Json hosts = Json::array();
  for (size_t host = 0; host < before.size(); ++host) {
    hosts.push_back({{"name", before[host].host},
                     {"before", load(before[host])},
                     {"after", load(after[host])}});
  }
  Json moves = Json::array();
  Json steps = Json::array();
  for (const Step& step : plan.procedure.steps) {
    steps.push_back({{"title", step.title}, {"commands", step.commands}});
    if (!step.file.empty()) steps.back().update({{"file", step.file}, {"input", step.input}});
    for (const SegmentMove& move : step.moves)
      moves.emplace_back(Facts(move))["step"] = steps.size();
  }

  std::string text = fmt::format(
      "{}\nThe worst failure of one host\n{}\n", HostBars(before, after),
      Columns({{"before", Describe(failure_before)}, {"after", Describe(failure_after)}}, "ll"));
  text += steps.empty() ? "Nothing to move\n"
                        : fmt::format("Would copy {}, for {} mirroring\n{}",
                                      Count(std::ssize(moves), "segment"), mirroring,
                                      DescribeSteps(plan.procedure.steps));
  console.Print(
      text,
      {{"kind", "greenplum"},
       {"mirroring", plan.mirroring ? Json(mirroring) : Json()},
       {"hosts", hosts},
       {"worst_failure", {{"before", Facts(failure_before)}, {"after", Facts(failure_after)}}},
       {"moves", moves},
       {"steps", steps},
       {"seconds", seconds}},
      notes);
}

}  // namespace caravan::cli
