#include <algorithm>
#include <set>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/inventory.h"

namespace caravan::health::doctor {
namespace {

constexpr int64_t kColdScans = 5;  // Building an index or two takes a scan each.
constexpr int64_t kHotScans = 100;

struct Tiers {
  std::set<std::string> fast;
  std::set<std::string> slow;
  std::string standard;  // The database's own.
};

/// By the user's word; or else by the planner's costs; or else by name.
Tiers ReadTiers(Exam& exam) {
  const pg::Result spaces = exam.Ask(R"(
      SELECT spcname, is_standard, cost < max(cost) OVER () AND cost = min(cost) OVER (),
             cost > min(cost) OVER () AND cost = max(cost) OVER (),
             spcname ~* 'ssd|nvme|flash|fast', spcname ~* 'hdd|sata|slow|cold|archive'
      FROM (SELECT spcname, t.oid = dattablespace AS is_standard,
                   coalesce(substring(array_to_string(spcoptions, ' '), 'random_page_cost=(\S+)'),
                            current_setting('random_page_cost'))::float8 AS cost
            FROM pg_tablespace t, pg_database
            WHERE datname = current_database() AND spcname <> 'pg_global') spaces)");
  const Options& options = exam.options;
  Tiers tiers{{options.fast_tablespaces.begin(), options.fast_tablespaces.end()},
              {options.slow_tablespaces.begin(), options.slow_tablespaces.end()}};
  const std::vector<std::string> known = spaces.Texts();
  for (const auto* given : {&tiers.fast, &tiers.slow}) {
    for (const std::string& name : *given) {
      if (std::ranges::count(known, name) == 0)
        throw Error("there is no tablespace " + Excerpt(name));
    }
  }
  for (const int column : {2, 4}) {
    const bool is_settled = !tiers.fast.empty() || !tiers.slow.empty();
    for (const pg::Row row : spaces) {
      if (row.Bool(1)) tiers.standard = row.Text(0);
      if (is_settled || row.Bool(column) == row.Bool(column + 1)) continue;
      (row.Bool(column) ? tiers.fast : tiers.slow).insert(row.Text(0));
    }
  }
  return tiers;
}

}  // namespace

void CheckTablespaces(Exam& exam) {
  constexpr int64_t kMuchWasted = int64_t{100} << 30;
  const Tiers tiers = ReadTiers(exam);
  if (tiers.fast.empty() && tiers.slow.empty()) return;
  const pg::Result reset =
      exam.Ask("SELECT stats_reset::date FROM pg_stat_database WHERE datname = current_database()");
  const std::string since = Clause(" since {}", reset[0].Text(0));

  std::map<std::string, double> sizes;
  for (const auto& [oid, table] : exam.inventory().relations) {
    sizes[table.tablespace] += static_cast<double>(table.total_bytes());
    if (table.is_catalog || table.total_bytes() < exam.options.min_size) continue;
    const bool is_cold = tiers.fast.contains(table.tablespace) && table.scans < kColdScans;
    const bool is_hot = tiers.slow.contains(table.tablespace) && table.scans >= kHotScans;
    const std::set<std::string>& better = is_cold ? tiers.slow : tiers.fast;
    const std::string& target = better.empty() ? tiers.standard : *better.begin();
    if ((!is_cold && !is_hot) || target == table.tablespace) continue;
    // On the database's own tablespace, nobody chose to put it there.
    const bool is_grave =
        is_cold ? table.total_bytes() >= kMuchWasted : table.tablespace != tiers.standard;
    exam.Find({.object = table.name.label(),
               .severity = WarningIf(is_grave),
               .evidence = fmt::format("It is {}, with {}{}, and has {} on the {} tablespace {}.",
                                       is_cold ? "cold" : "hot", Count(table.scans, "scan"), since,
                                       Bytes(table.total_bytes()), is_cold ? "fast" : "slow",
                                       table.tablespace),
               .fix = Comment("This locks the table while it moves.") +
                      fmt::format("ALTER TABLE {} SET TABLESPACE {};", table.name.sql(),
                                  QuoteName(target)),
               .weight = static_cast<double>(table.total_bytes())});
  }
  std::vector<Measure::Bar> bars;
  for (const auto& [name, bytes] : sizes) {
    if (name != "pg_global") bars.push_back({name, bytes});
  }
  exam.DrawLargest("Tables by tablespace", Measure::Unit::kBytes, bars);
}

}  // namespace caravan::health::doctor
