#include <algorithm>
#include <cmath>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/statistics.h"
#include "health/observe/lookout.h"

namespace caravan::health::doctor {
namespace {

/// The bytes that dead rows take. The counters may have been reset, so the size has a say too.
double DeadBytes(const Relation& table) {
  const double fit = Ratio(table.known_rows, table.known_bytes) * static_cast<double>(table.bytes);
  return static_cast<double>(table.bytes) *
         Ratio(table.dead, std::max(fit, static_cast<double>(table.live + table.dead)));
}

/// The bytes beyond what its rows would take if packed; 0 if their widths are not known.
double FreeBytes(const Relation& table, const Columns* columns, int64_t page_bytes) {
  if (columns == nullptr || table.known_bytes == 0) return 0;
  constexpr double kPageHeader = 24;
  double row_bytes = 28 + static_cast<double>(columns->size()) / 8;  // Header, pointer, NULL bits.
  for (const auto& [number, column] : *columns) {
    if (!column.is_analysed) return 0;
    row_bytes += (column.width + 2) * (1 - column.nulls);  // With some padding.
  }
  const double room = Ratio(page_bytes * table.fillfactor, 100) - kPageHeader;
  const double pages = std::ceil(
      Ratio(std::max(table.known_rows, table.live), std::max(std::floor(room / row_bytes), 1.0)));
  return static_cast<double>(std::min(table.bytes, table.known_bytes) - table.padding) -
         pages * static_cast<double>(page_bytes);
}

void FindBloat(Exam& exam, bool in_catalog) {
  const Inventory& inventory = exam.inventory();
  const Statistics& statistics = exam.statistics();
  std::erase_if(exam.gaps, [&](const Gap& gap) { return in_catalog && gap.spares_catalog; });
  std::vector<Measure::Bar> bars;
  for (const auto& [oid, table] : inventory.relations) {
    if (table.is_catalog != in_catalog || table.storage != Relation::Storage::kHeap) continue;
    if (in_catalog && table.is_unmeasured) {
      exam.gaps.push_back({table.name.label() + " is locked", "Look again once it is not."});
    }
    const double dead = DeadBytes(table);
    const double free = FreeBytes(table, statistics.Of(table), inventory.page_bytes);
    const double waste = std::max(dead, free);
    const double share = Ratio(waste, table.bytes);
    if (share < 0.5 || waste < static_cast<double>(exam.options.min_size)) continue;

    const bool is_dead = dead >= free / 2;
    // Each node of Citus has a catalog of its own.
    const std::string node = in_catalog ? table.sample.node : "";
    std::string evidence = fmt::format(
        "About {} of its {}{} ({}) is {}.", Bytes(static_cast<int64_t>(waste)), Bytes(table.bytes),
        On(node), Percent(share), is_dead ? Count(table.dead, "dead row") : "empty space");
    if (in_catalog)
      evidence += " Each temporary table adds to it, and every query's planning pays.";
    const char* caveat = "This frees the space for new rows; VACUUM FULL returns it.";
    if (!is_dead)
      caveat = in_catalog ? "This stops every session while it runs."
                          : "This locks the table while it rewrites it.";
    exam.Find({.object = table.name.label(),
               .severity = Severity::kWarning,
               .evidence = evidence,
               .fix = ToRunOn(node, fmt::format("{}VACUUM {}ANALYZE {};", Comment(caveat),
                                                is_dead ? "" : "FULL ", table.name.sql())),
               .weight = waste});
    bars.push_back({table.name.label(), waste});
  }
  exam.DrawLargest("Wasted space", Measure::Unit::kBytes, bars);
}

}  // namespace

void CheckHeapBloat(Exam& exam) { FindBloat(exam, false); }

void CheckCatalogBloat(Exam& exam) { FindBloat(exam, true); }

void CheckAppendOptimizedBloat(Exam& exam) {
  const Inventory& inventory = exam.inventory();
  // The locks may have changed since the sizes were read.
  const std::vector<std::string> locked = exam.Ask(kLockedRelations).Texts();
  std::vector<uint32_t> oids;
  for (const auto& [oid, table] : inventory.relations) {
    if (table.storage != Relation::Storage::kAppendOptimized) continue;
    if (table.bytes < exam.options.min_size) continue;
    if (std::ranges::count(locked, std::to_string(oid)) == 0) {
      oids.push_back(oid);
    } else {
      exam.gaps.push_back({table.name.label() + " is locked", "Look again once it is not."});
    }
  }
  std::vector<Measure::Bar> bars;
  for (const pg::Row row : exam.Ask(fmt::format(R"(
      SELECT oid, sum((file).hidden_tupcount), sum((file).total_tupcount)
      FROM (SELECT oid, gp_toolkit.__gp_aovisimap_hidden_info(oid) AS file
            FROM gp_dist_random('pg_class') WHERE oid = ANY($1::oid[]) AND {}) files
      GROUP BY oid)",
                                                kGiveUpOnLocks),
                                    {OidArray(oids)})) {
    const Relation& table = inventory.relations.at(static_cast<uint32_t>(row.Int(0)));
    const double share = Ratio(row.Int(1), row.Int(2));
    const double waste = share * static_cast<double>(table.bytes);
    if (share < 0.2 || waste < static_cast<double>(exam.options.min_size)) continue;
    exam.Find({.object = table.name.label(),
               .severity = Severity::kWarning,
               .evidence = fmt::format("{} of its rows are deleted or replaced, and every scan "
                                       "still reads them: about {} of its {}.",
                                       Percent(share), Bytes(static_cast<int64_t>(waste)),
                                       Bytes(table.bytes)),
               .fix = fmt::format("VACUUM ANALYZE {};", table.name.sql()),
               .weight = waste});
    bars.push_back({table.name.label(), waste});
  }
  exam.DrawLargest("Wasted space", Measure::Unit::kBytes, bars);
}

}  // namespace caravan::health::doctor
