#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <set>
#include <sstream>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/statistics.h"

namespace caravan::health::doctor {
namespace {

using Spread = Relation::Spread;

/// Types that hash well and that tables are joined by, the best first.
constexpr auto kKeyTypes = std::to_array<std::string_view>(
    {"bigint", "integer", "uuid", "numeric", "text", "character varying", "character"});

/// Chooses better distribution keys.
class Keys {
 public:
  explicit Keys(Exam& exam) : statistics_(exam.statistics()), is_citus_(exam.server.is_citus()) {
    for (const pg::Row row : exam.Ask(
             "SELECT indrelid, indkey FROM pg_index WHERE indisunique AND indrelid >= 16384")) {
      std::istringstream numbers(row.Text(1));
      unique_.emplace(row.Int(0), std::set(std::istream_iterator<int>(numbers), {}));
    }
  }

  /// `(a, b)`, or nothing if the role may not know.
  [[nodiscard]] std::string Current(const Family& family) const {
    const Columns* const columns = statistics_.Of(*family.largest);
    if (columns == nullptr) return "";
    std::vector<std::string> names;
    for (const int number : family.largest->key) {
      if (columns->contains(number)) names.push_back(columns->at(number).name);
    }
    return names.empty() ? "" : fmt::format("({})", fmt::join(names, ", "));
  }

  /// Completes a finding on a table whose key is poor.
  void Advise(const Family& family, Finding& finding) const {
    const std::string table = family.root->name.sql();
    const Columns* const columns = statistics_.Of(*family.largest);
    if (columns == nullptr ||
        std::ranges::none_of(*columns, [](auto& each) { return each.second.is_analysed; })) {
      finding.fix = Comment("Then look again, for a better key from its statistics.") +
                    fmt::format("ANALYZE {};", table);
    } else if (const ColumnFacts* const best =
                   Best(*family.largest, *columns, family.parts.size())) {
      finding.evidence += fmt::format(
          " The column {} would spread it evenly, with about {} values and {} NULLs.", best->name,
          Count(static_cast<int64_t>(best->distinct)), best->nulls == 0 ? "no" : "few");
      finding.fix =
          Comment("This rewrites the table. Joins on the old key will then move rows.") +
          (is_citus_ ? fmt::format("SELECT alter_distributed_table({}, distribution_column => {}, "
                                   "cascade_to_colocated => false);",
                                   QuoteLiteral(table), QuoteLiteral(best->name))
                     : fmt::format("ALTER TABLE {} SET DISTRIBUTED BY ({});", table,
                                   QuoteName(best->name)));
    } else if (!is_citus_ && !unique_.contains(family.largest->oid)) {
      finding.fix =
          Comment("No column would do. This rewrites the table, and every join will move rows.") +
          fmt::format("ALTER TABLE {} SET WITH (REORGANIZE = true) DISTRIBUTED RANDOMLY;", table);
    } else {
      finding.fix = is_citus_
                        ? "No other column would do, so move the largest shards apart with "
                          "caravan rebalance."
                        : "No one column would do, so distribute it by all of its unique key.";
    }
  }

 private:
  [[nodiscard]] const ColumnFacts* Best(const Relation& relation, const Columns& columns,
                                        size_t parts) const {
    const auto rank = [](const ColumnFacts& column) {
      // Counts of the same order are as good as each other.
      return std::pair(std::ilogb(column.distinct) / 3,
                       kKeyTypes.end() - std::ranges::find(kKeyTypes, column.type));
    };
    const auto [first, last] = unique_.equal_range(relation.oid);
    const ColumnFacts* best = nullptr;
    for (const auto& [number, column] : columns) {
      // Every unique index must hold the distribution key.
      const bool is_allowed = std::all_of(
          first, last, [wanted = number](const auto& key) { return key.second.contains(wanted); });
      const bool is_even =
          column.distinct >= 50 * static_cast<double>(parts) &&
          std::max(column.nulls, column.top_share) * static_cast<double>(parts) < 0.1;
      if (!is_allowed || !is_even || relation.key == std::vector{number} ||
          (is_citus_ && column.nulls > 0) || rank(column).second == 0) {
        continue;
      }
      if (best == nullptr || rank(column) > rank(*best)) best = &column;
    }
    return best;
  }

  const Statistics& statistics_;
  bool is_citus_;
  std::multimap<int64_t, std::set<int>> unique_;
};

bool IsSpread(const Family& family, const Exam& exam) {
  const Spread spread = family.root->spread;
  return (spread == Spread::kHashed || spread == Spread::kRandom) && !family.is_unmeasured &&
         !family.root->is_view && family.parts.size() > 1 &&
         family.bytes - family.padding >= exam.options.min_size;
}

/// The bytes in each segment or shard. A tenant's own shard is meant to be large, and is left out.
std::vector<Measure::Bar> PartsOf(const Family& family) {
  const std::vector<Shard>& shards = family.largest->shards;
  std::vector<Measure::Bar> parts;
  for (size_t i = 0; i < family.parts.size(); ++i) {
    if (i < shards.size() && shards[i].is_isolated) continue;
    parts.push_back({i < shards.size() ? fmt::format("shard {}{}", shards[i].id, On(shards[i].node))
                                       : fmt::format("segment {}", i),
                     static_cast<double>(family.parts[i])});
  }
  return parts;
}

/// What is wrong with the key; empty if nothing is.
std::string Flaw(const Family& family, const Columns& columns, bool is_citus) {
  // The columns are taken to be independent, which is the best case.
  double distinct = 1;
  double nulls = 1;
  double top_share = 1;
  for (const int number : family.largest->key) {
    if (!columns.contains(number) || !columns.at(number).is_analysed) return "";
    const ColumnFacts& column = columns.at(number);
    if (column.distinct == 0 && column.nulls < 1) return "";  // Unknown.
    distinct *= column.distinct + (column.nulls > 0 ? 1 : 0);
    nulls *= column.nulls;
    top_share *= column.top_share;
  }
  const auto parts = static_cast<double>(family.parts.size());
  if (is_citus) {
    // The statistics are one shard's. Only empty ones show that the others have no more.
    const auto used = std::ranges::count_if(family.parts, [](int64_t bytes) { return bytes > 0; });
    distinct *= static_cast<double>(used);
    if (distinct >= parts) return "";
    return fmt::format("has about {}, so just {} of its {} shards hold rows",
                       Count(static_cast<int64_t>(distinct), "value"), used, parts);
  }
  const double too_common = std::clamp(0.5 / parts, 0.01, 0.2);
  if (nulls >= too_common) {
    return fmt::format("is NULL in {} of the rows, which all go to one segment", Percent(nulls));
  }
  if (distinct < 10 * parts && distinct * 2 < static_cast<double>(family.largest->known_rows)) {
    return fmt::format("has only {} for {} segments",
                       Count(static_cast<int64_t>(distinct), "value"), parts);
  }
  if (top_share < too_common) return "";
  return fmt::format("has one value in {} of the rows, which all go to one segment",
                     Percent(top_share));
}

}  // namespace

void CheckSkew(Exam& exam) {
  constexpr double kCriticalExcess = 10.0 * (1 << 30);
  // A worker has many shards, whose sizes partly even out.
  const double too_much = exam.server.is_citus() ? 2 : 1.5;
  const Keys keys(exam);
  const Inventory& inventory = exam.inventory();
  std::vector<Measure::Bar> tables;
  std::pair<double, const Family*> worst;
  for (const Family& family : inventory.families) {
    if (!IsSpread(family, exam)) continue;
    const std::vector<Measure::Bar> parts = PartsOf(family);
    if (parts.empty()) continue;
    const Measure::Bar largest = std::ranges::max(parts, {}, &Measure::Bar::value);
    double mean = 0;
    for (const Measure::Bar& part : parts) mean += Ratio(part.value, parts.size());
    const double excess = largest.value - mean;
    if (largest.value < too_much * mean || excess < static_cast<double>(exam.options.min_size)) {
      continue;
    }

    const Relation& root = *family.root;
    const double ratio = Ratio(largest.value, mean);
    Finding finding{
        .object = root.name.label(),
        .severity =
            excess >= kCriticalExcess && ratio >= 3 ? Severity::kCritical : Severity::kWarning,
        .evidence = fmt::format("Of its {}, {} has {}: {:.1f} times the mean, and a scan takes as "
                                "much longer.{}",
                                Bytes(family.bytes), largest.label,
                                Bytes(static_cast<int64_t>(largest.value)), ratio,
                                Clause(" Its key is {}.", keys.Current(family))),
        .weight = excess};
    if (root.width < inventory.segments) {
      finding.evidence +=
          fmt::format(" It is on just {} of the {} segments.", root.width, inventory.segments);
      finding.fix = fmt::format("ALTER TABLE {} EXPAND TABLE;", root.name.sql());
    } else if (root.spread == Spread::kRandom) {
      finding.fix = fmt::format("ALTER TABLE {} SET WITH (REORGANIZE = true);", root.name.sql());
    } else {
      keys.Advise(family, finding);
    }
    exam.Find(finding);
    tables.push_back({finding.object, 100 * ratio});
    if (excess > worst.first) worst = {excess, &family};
  }
  if (worst.second == nullptr) return;
  exam.DrawLargest("Largest part, against the mean", Measure::Unit::kPercent, tables);
  exam.DrawLargest(worst.second->root->name.label(), Measure::Unit::kBytes, PartsOf(*worst.second));
}

void CheckDistributionKeys(Exam& exam) {
  const Keys keys(exam);
  const Statistics& statistics = exam.statistics();
  for (const Family& family : exam.inventory().families) {
    const Columns* const columns = statistics.Of(*family.largest);
    if (!IsSpread(family, exam) || family.largest->key.empty() || columns == nullptr) continue;
    const std::string flaw = Flaw(family, *columns, exam.server.is_citus());
    if (flaw.empty()) continue;
    Finding finding{.object = family.root->name.label(),
                    .severity = Severity::kWarning,
                    .evidence = fmt::format("It holds {}, and its key {} {}.", Bytes(family.bytes),
                                            keys.Current(family), flaw),
                    .weight = static_cast<double>(family.bytes)};
    keys.Advise(family, finding);
    exam.Find(finding);
  }
}

}  // namespace caravan::health::doctor
