#include <algorithm>
#include <map>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"

namespace caravan::health::doctor {
namespace {

constexpr double kSlowFactor = 3;

using Timings = std::map<std::string, double>;

/// How long each node takes over the same bit of work, by its own clock.
Timings TimeNodes(Exam& exam, int effort) {
  const std::string clock = "extract(epoch FROM clock_timestamp())";
  // With random(), the planner cannot do the work in advance.
  const std::string work = fmt::format("hashtext(repeat('x', {}000000 + random()::int))", effort);
  Timings timings;
  for (const NodeRow& row :
       exam.AskNodes({.columns = {clock, work, clock},
                      .from = exam.server.is_greenplum() ? "gp_id" : "pg_dist_local_group",
                      .scope = NodeQuery::Scope::kElsewhere})) {
    timings[row.node] = Real(row, 2) - Real(row, 0);
  }
  return timings;
}

/// The lower median, so that half the nodes may be slow.
double Usual(const Timings& timings) {
  std::vector<double> times;
  for (const auto& [node, time] : timings) times.push_back(time);
  std::ranges::sort(times);
  return times.empty() ? 0 : times[(times.size() - 1) / 2];
}

std::map<std::string, std::vector<std::string>> NodesByHost(Exam& exam) {
  std::map<std::string, std::vector<std::string>> hosts;
  for (const pg::Row row :
       exam.Ask(exam.server.is_greenplum()
                    ? "SELECT hostname, 'segment ' || content FROM gp_segment_configuration "
                      "WHERE role = 'p' AND content >= 0 ORDER BY content"
                    : fmt::format("SELECT nodename, {} FROM pg_dist_node "
                                  "WHERE noderole = 'primary' AND groupid <> 0",
                                  kCitusNodeName))) {
    hosts[row.Text(0)].push_back(row.Text(1));
  }
  return hosts;
}

}  // namespace

void CheckSegments(Exam& exam) {
  if (!exam.records.outage.empty()) {
    exam.Find({.object = "the cluster",
               .severity = Severity::kCritical,
               .evidence = "No query can run on the segments: " + exam.records.outage,
               .fix = "Find the segment with gpstate, and bring it back with gprecoverseg, or with "
                      "gpstop -r if it has no mirror."});
  }
  for (const pg::Row row : exam.Ask(R"(
      SELECT p.content, p.hostname || ':' || p.port, m.hostname || ':' || m.port,
             p.status = 'd', m.status = 'd', p.role <> p.preferred_role, m.mode <> 's'
      FROM gp_segment_configuration p
      LEFT JOIN gp_segment_configuration m ON m.content = p.content AND m.role = 'm'
      WHERE p.role = 'p' AND p.content >= 0 ORDER BY p.content)")) {
    Finding finding{.object = "segment " + row.Text(0), .severity = Severity::kCritical};
    const std::string primary = row.Text(1);
    const std::string mirror = row.Text(2);
    const bool is_on_mirror = row.Bool(5);
    finding.fix = is_on_mirror ? "gprecoverseg -a && gprecoverseg -r" : "gprecoverseg -a";
    if (row.Bool(3)) {
      finding.evidence = fmt::format("It is down on {}, and no mirror has taken over.", primary);
    } else if (row.Bool(4) && is_on_mirror) {
      finding.evidence = fmt::format(
          "Its primary on {} is down. It runs on its mirror, {}, which is now the only copy.",
          mirror, primary);
    } else if (row.Bool(4)) {
      finding.evidence =
          fmt::format("Its mirror on {} is down, so {} has the only copy.", mirror, primary);
    } else if (row.Bool(6)) {
      finding.severity = Severity::kWarning;
      finding.evidence =
          fmt::format("Its mirror on {} is not in sync, and cannot take over.", mirror);
      finding.fix = "Follow it with gpstate -e, and run gprecoverseg if it does not catch up.";
    } else if (is_on_mirror) {
      finding.severity = Severity::kWarning;
      finding.evidence = fmt::format(
          "It still runs on its mirror, {}, whose host has more than its share of work.", primary);
      finding.fix = "gprecoverseg -r";
    } else {
      continue;
    }
    exam.Find(finding);
  }
}

void CheckWorkers(Exam& exam) {
  Gaps silences;
  const NodeRows answers = AskNodes(exam.server, {{"1"}, "pg_dist_local_group"}, silences);
  for (const pg::Row row : exam.Ask(fmt::format(R"(
      SELECT {}, nodename, nodeport, isactive, hasmetadata AND NOT metadatasynced,
             (SELECT count(*) FROM pg_dist_placement p WHERE p.groupid = n.groupid)
      FROM pg_dist_node n WHERE noderole = 'primary' AND groupid <> 0 ORDER BY 1)",
                                                kCitusNodeName))) {
    const std::string node = row.Text(0);
    const std::string address = fmt::format("{}, {}", QuoteLiteral(row.Text(1)), row.Int(2));
    const std::string shards = Count(row.Int(5), "shard");
    if (answers.silent.contains(node)) {
      const auto why = std::ranges::find_if(
          silences, [&](const Gap& gap) { return gap.reason.starts_with(node + ' '); });
      exam.Find({.object = node,
                 .severity = Severity::kCritical,
                 .evidence = fmt::format("It has {}, and {}", shards, why->reason),
                 .fix = "Start it, or promote its standby and point citus_update_node() at that."});
    } else if (!row.Bool(3)) {
      exam.Find({.object = node,
                 .severity = row.Int(5) > 0 ? Severity::kCritical : Severity::kWarning,
                 .evidence = fmt::format("It is disabled, and has {}.", shards),
                 .fix = fmt::format("SELECT citus_activate_node({});", address)});
    } else if (row.Bool(4)) {
      exam.Find({.object = node,
                 .severity = Severity::kWarning,
                 .evidence = "Its copy of the metadata is out of date, which stops DDL and moves.",
                 .fix = fmt::format("SELECT start_metadata_sync_to_node({});", address)});
    }
  }
}

void CheckSlowNodes(Exam& exam) {
  // Any node has a bad moment, so only its best counts. A suspect gets more and longer tries.
  constexpr int kRounds = 8;
  Timings best;
  const auto is_slow = [&](const std::string& node) {
    return best.contains(node) && best.at(node) >= kSlowFactor * Usual(best);
  };
  for (int round = 0; round < kRounds; ++round) {
    const int effort = round < 2 ? 2 : 6;
    for (const auto& [node, time] : TimeNodes(exam, effort)) {
      double& least = best.try_emplace(node, time / effort).first->second;
      least = std::min(least, time / effort);
    }
    if (round > 0 && std::ranges::none_of(best, [&](auto& each) { return is_slow(each.first); })) {
      break;
    }
  }

  const auto report = [&](const std::string& object, const std::string& what, double time) {
    const double factor = Ratio(time, Usual(best));
    exam.Find({.object = object,
               .severity = Severity::kWarning,
               .evidence = fmt::format("At its best of {} tries, {} took {:.1f} times as long as "
                                       "the others over the same work. Every query waits for it.",
                                       kRounds, what, factor),
               .fix = "Look on that host for other work, swapping or a throttled processor.",
               .weight = factor});
  };
  for (const auto& [host, nodes] : NodesByHost(exam)) {
    if (nodes.size() > 1 && std::ranges::all_of(nodes, is_slow)) {
      const auto& quickest = std::ranges::min(nodes, {}, [&](auto& node) { return best[node]; });
      report("host " + host, "each of " + Some(nodes), best[quickest]);
      continue;
    }
    for (const std::string& node : nodes) {
      if (is_slow(node)) report(node, "it, on " + host + ",", best[node]);
    }
  }
  std::vector<Measure::Bar> bars;
  for (const auto& [node, time] : best) bars.push_back({node, 100 * Ratio(time, Usual(best))});
  exam.DrawLargest("Time for the same work, against the usual", Measure::Unit::kPercent, bars);
}

}  // namespace caravan::health::doctor
