#include <algorithm>
#include <map>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"

namespace caravan::health::doctor {
namespace {

struct Host {
  int primaries = 0;
  std::map<std::string, int> heirs;   // How many of its primaries each other host would take.
  std::vector<std::string> stranded;  // The segments that nothing would take over.
};
using Hosts = std::map<std::string, Host>;

void DescribeLayout(Exam& exam, const Hosts& hosts) {
  bool is_grouped = true;
  bool is_spread = true;
  for (const auto& [name, host] : hosts) {
    is_grouped &= host.heirs.size() <= 1;
    for (const auto& [heir, taken] : host.heirs) is_spread &= taken == 1;
  }
  Finding finding{.object = "the layout", .weight = 1e9};
  if (is_spread) {
    finding.evidence = "The mirrors are spread: no two of a host's are on the same other host.";
    finding.fix = "None is needed: this keeps the most speed when a host is lost.";
  } else {
    finding.evidence = is_grouped
                           ? "The mirrors are grouped: all of a host's are on one other host."
                           : "The mirrors are partly grouped and partly spread.";
    finding.fix =
        "To lose less speed with a host, spread them with gpmovemirrors. The cluster then stops "
        "for more of the pairs of hosts that could fail together.";
  }
  exam.Find(finding);
}

/// Returns how many times as long a query would take.
double DescribeLoss(Exam& exam, const Hosts& hosts, const std::string& name) {
  const Host& host = hosts.at(name);
  if (!host.stranded.empty()) {
    exam.Find({.object = "host " + name,
               .severity = Severity::kWarning,
               .evidence = fmt::format("Its loss would stop the cluster: no other host has a "
                                       "mirror that is up and in sync for {}.",
                                       Some(host.stranded)),
               .fix = "Recover those mirrors with gprecoverseg, or move them to other hosts with "
                      "gpmovemirrors."});
    return 0;
  }
  int before = 0;
  int after = 0;
  std::vector<std::string> heirs;
  for (const auto& [other_name, other] : hosts) {
    const int taken = host.heirs.contains(other_name) ? host.heirs.at(other_name) : 0;
    before = std::max(before, other.primaries);
    if (other_name != name) after = std::max(after, other.primaries + taken);
    if (taken > 0) heirs.push_back(other_name);
  }
  const double slowdown = std::max(Ratio(after, before), 1.0);
  exam.Find({.object = "host " + name,
             .evidence = fmt::format(
                 "Its loss would move {} to {}. The busiest host would run {} in place of {}, so "
                 "queries would take up to {:.2f} times as long.",
                 Count(host.primaries, "segment"), Some(heirs), after, before, slowdown),
             .fix = "Leave room in each host's memory for the segments that it may take over.",
             .weight = slowdown});
  return slowdown;
}

}  // namespace

void CheckMirrors(Exam& exam) {
  Hosts hosts;
  bool has_mirrors = false;
  for (const pg::Row row : exam.Ask(R"(
      SELECT p.content, p.hostname, m.hostname, m.status = 'u' AND m.mode = 's'
      FROM gp_segment_configuration p
      LEFT JOIN gp_segment_configuration m ON m.content = p.content AND m.role = 'm'
      WHERE p.role = 'p' ORDER BY p.content)")) {
    const bool is_elsewhere = !row.IsNull(2) && row.Text(2) != row.Text(1);
    if (row.Int(0) < 0) {
      if (is_elsewhere) continue;
      exam.Find({.object = "the coordinator",
                 .evidence = fmt::format("It has no standby on another host, so the loss of {} "
                                         "would stop the cluster.",
                                         row.Text(1)),
                 .fix = "Add one with gpinitstandby."});
      continue;
    }
    has_mirrors |= !row.IsNull(2);
    Host& host = hosts[row.Text(1)];
    ++host.primaries;
    if (!row.IsNull(2)) hosts.try_emplace(row.Text(2));
    if (is_elsewhere && row.Bool(3)) {
      ++host.heirs[row.Text(2)];
    } else {
      host.stranded.push_back("segment " + row.Text(0));
    }
  }
  // Either may well be meant, as in a cloud or on a developer's machine.
  if (!has_mirrors || hosts.size() == 1) {
    return exam.Find(
        {.object = "the layout",
         .evidence =
             has_mirrors
                 ? "Every segment and mirror is on one host, whose loss would take them all."
                 : "There are no mirrors, so the loss of any host would stop the cluster.",
         .fix = has_mirrors ? "Move the mirrors to another host with gpmovemirrors."
                            : "Add them with gpaddmirrors.",
         .weight = 1});
  }

  if (std::ranges::any_of(hosts, [](auto& each) { return !each.second.heirs.empty(); })) {
    DescribeLayout(exam, hosts);
  }
  std::vector<Measure::Bar> bars;
  for (const auto& [name, host] : hosts) {
    const double slowdown = host.primaries > 0 ? DescribeLoss(exam, hosts, name) : 0;
    if (slowdown > 0) bars.push_back({name, 100 * slowdown});
  }
  exam.DrawLargest("Query time without each host, against now", Measure::Unit::kPercent, bars);
}

}  // namespace caravan::health::doctor
