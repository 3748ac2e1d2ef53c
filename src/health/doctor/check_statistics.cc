#include <algorithm>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/statistics.h"

namespace caravan::health::doctor {
namespace {

/// Hands over each large table of the users', and whether it has any statistics.
void ForEachTable(Exam& exam, const std::function<void(const Relation&, bool)>& visit) {
  const Statistics& statistics = exam.statistics();
  for (const auto& [oid, table] : exam.inventory().relations) {
    const Columns* const columns = statistics.Of(table);
    if (table.is_catalog || table.bytes - table.padding < exam.options.min_size ||
        columns == nullptr)
      continue;
    visit(table, std::ranges::any_of(*columns, [](auto& each) { return each.second.is_analysed; }));
  }
}

void Recommend(Exam& exam, const Relation& table, const std::string& evidence) {
  constexpr int64_t kTooLargeToWait = int64_t{1} << 30;
  const bool can_wait = table.has_autovacuum && table.bytes < kTooLargeToWait;
  exam.Find({.object = table.name.label(),
             .severity = WarningIf(!can_wait),
             .evidence = evidence + (can_wait ? " Autovacuum should get to it." : ""),
             .fix = fmt::format("ANALYZE {};", table.name.sql()),
             .weight = static_cast<double>(table.bytes)});
}

}  // namespace

void CheckMissingStatistics(Exam& exam) {
  ForEachTable(exam, [&](const Relation& table, bool is_analysed) {
    if (is_analysed) return;
    Recommend(exam, table,
              fmt::format("It holds {} and has no statistics, so the planner guesses.",
                          Bytes(table.bytes)));
  });
}

void CheckStaleStatistics(Exam& exam) {
  ForEachTable(exam, [&](const Relation& table, bool is_analysed) {
    if (!is_analysed) return;
    const int64_t growth = table.bytes - table.known_bytes;
    if (growth - table.padding >= exam.options.min_size && growth * 2 >= table.known_bytes) {
      Recommend(exam, table,
                fmt::format("It has grown from {} to {} since the planner's figures were taken.",
                            Bytes(table.known_bytes), Bytes(table.bytes)));
      return;
    }
    // Greenplum never resets its count of changes. There, deletions show in that of live rows.
    const bool is_greenplum = exam.server.is_greenplum();
    const int64_t changed =
        is_greenplum ? std::min(table.dead, table.known_rows - table.live) : table.modified;
    if (changed == 0 || changed * 2 < table.known_rows) return;
    Recommend(exam, table,
              fmt::format("{} changed since it was analysed, when it had about {}.",
                          Count(changed, "row"), Count(table.known_rows)));
  });
}

}  // namespace caravan::health::doctor
