// A join whose matching rows are on different nodes.

#include <fmt/format.h>

#include <algorithm>

#include "health/advise/check.h"

namespace caravan::health::advise {
namespace {

constexpr const char* kCheck = "not-colocated";

void CheckGreenplum(Inquiry& inquiry) {
  for (const Step* motion : Redistributions(inquiry)) {
    const double rows = RowsSent(*motion);
    inquiry.findings.push_back(
        {kCheck, motion->sources(), rows >= kManyRows,
         fmt::format("For a join, about {} of {} move between segments, by {}.", RowCount(rows),
                     motion->sources(), (*motion)["Hash Key"].text),
         "If this join is frequent and its key has many values, distribute both tables by that "
         "key, "
         "with the same type: ALTER TABLE … SET DISTRIBUTED BY (…). Or make the smaller one "
         "DISTRIBUTED REPLICATED."});
  }
}

std::string Why(const rewrite::Key& left, const rewrite::Key& right) {
  std::string why;
  for (const rewrite::Key& key : {left, right}) {
    if (key.column == key.table->distribution_column) continue;
    why += fmt::format("{}{} is distributed by {}", why.empty() ? "" : ", and ", key.table->sql,
                       key.table->distribution_column);
  }
  return why.empty() ? "their shards are not co-located" : why;
}

void CheckCitus(Inquiry& inquiry) {
  // Citus does an outer join of this kind by way of an intermediate result.
  const bool repartitions = Repartitions(inquiry);
  const bool collects = std::ranges::any_of(
      inquiry.steps, [](const Step& step) { return step.Is("Intermediate Result"); });
  if (!repartitions && !collects) return;
  const std::string outcome =
      inquiry.steps.empty() ? "Citus refuses the query" : "Citus moves their rows between nodes";
  const std::string fix =
      "Distribute both by the join key and co-locate them, with alter_distributed_table(); or join "
      "on their distribution columns too; or make the smaller one a reference table.";
  const auto joins = rewrite::JoinKeys(inquiry.sql, inquiry.catalog, inquiry.stop);
  const size_t before = inquiry.findings.size();
  for (const auto& [left, right] : joins) {
    const bool also_in_place = std::ranges::any_of(joins, [&](const auto& other) {
      return std::minmax(other.first.table, other.second.table) ==
                 std::minmax(left.table, right.table) &&
             !CrossesNodes(other.first, other.second);
    });
    if (also_in_place) continue;
    inquiry.findings.push_back(
        {kCheck, left.table->sql + ", " + right.table->sql, true,
         fmt::format("{}.{} is joined to {}.{}, but {}. {}.", left.table->sql, left.column,
                     right.table->sql, right.column, Why(left, right), outcome),
         fix});
  }
  if (repartitions && inquiry.findings.size() == before) {
    inquiry.findings.push_back(
        {kCheck, "the query", true,
         fmt::format("Distributed tables are not joined by their distribution columns. {}.",
                     outcome),
         fix});
  }
}

}  // namespace

void CheckColocation(Inquiry& inquiry) {
  if (inquiry.kind == Kind::kGreenplum) CheckGreenplum(inquiry);
  if (inquiry.kind == Kind::kCitus) CheckCitus(inquiry);
}

}  // namespace caravan::health::advise
