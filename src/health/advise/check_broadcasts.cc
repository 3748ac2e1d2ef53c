// Many rows, copied to every node.

#include <fmt/format.h>

#include "core/units.h"
#include "health/advise/check.h"

namespace caravan::health::advise {
namespace {

constexpr int64_t kLargeBytes = 8 << 20;

void CheckMotion(Inquiry& inquiry, const Step& motion) {
  const Step& source = *motion.children.at(0);
  const double rows = RowsSent(motion);
  std::string amount = (source.is_measured() ? "" : "about ") + RowCount(rows);
  if (rows < kManyRows && rows * motion["Plan Width"].number() < kLargeBytes) {
    // A broadcast is often chosen just because the estimate is wrong.
    const query::Relation* const table = inquiry.TableOf(source);
    if (source.is_measured() || table == nullptr || !source.conditions().empty()) return;
    const int64_t bytes = inquiry.catalog.Bytes(*table);
    if (bytes < kLargeBytes && table->rows < kManyRows) return;
    amount =
        fmt::format("a table of {}, where the planner expects {}", Bytes(bytes), RowCount(rows));
  }
  inquiry.findings.push_back(
      {"broadcast", source.sources(), true,
       fmt::format("Each of {} segments gets its own copy of {}: {}.", motion["Receivers"].text,
                   source.sources(), amount),
       "ANALYZE it, in case the planner takes it to be small. Otherwise filter it first, join it "
       "by "
       "equality, or distribute both tables by the join key. If it seldom changes, make it "
       "DISTRIBUTED REPLICATED."});
}

/// nullopt if the coordinator aggregates or limits them, by an amount that it does not estimate.
std::optional<double> RowsCollected(const Step& result) {
  const Step& top = *result.children.at(0);
  if (top.is_measured()) return top.rows();
  if (top["Distributed Query"].empty()) return top.estimate;
  if (top.children.empty() || top.children.back()->tasks == 0) return std::nullopt;
  return top.children.back()->estimate.value_or(0) * top.children.back()->tasks;
}

void CheckIntermediateResult(Inquiry& inquiry, const Step& result) {
  const double rows = RowsCollected(result).value_or(0);
  if (rows < kManyRows || result["Result destination"] == "Write locally") return;
  const std::string& size = result["Intermediate Data Size"].text;
  inquiry.findings.push_back(
      {"broadcast", result.sources(), true,
       fmt::format(
           "The coordinator collects {} of {}, and sends them all to each worker that needs "
           "any.",
           size.empty() ? "about " + RowCount(rows) : fmt::format("{} ({})", RowCount(rows), size),
           result.sources()),
       "Join and group this subquery by the distribution column, so that the workers can run it in "
       "place; or filter it further, or make its table a reference table."});
}

}  // namespace

void CheckBroadcasts(Inquiry& inquiry) {
  for (const Step& step : inquiry.steps) {
    if (step.children.empty()) continue;
    if (step.Is("Broadcast Motion")) CheckMotion(inquiry, step);
    if (step.Is("Intermediate Result")) CheckIntermediateResult(inquiry, step);
  }
}

}  // namespace caravan::health::advise
