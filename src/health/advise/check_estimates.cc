// A step whose rows the planner got wrong by ten times or more.

#include <fmt/format.h>

#include <algorithm>

#include "health/advise/check.h"

namespace caravan::health::advise {
namespace {

constexpr double kFactor = 10;
constexpr double kLeastRows = 100;

bool ReadsAllFirst(const Step& step) {
  return step.Is("Hash") || step.type() == "Sort" ||
         (step.Is("Aggregate") && step["Strategy"] != "Sorted");
}

/// Estimates are for a step that runs to its end.
bool MayStopEarly(const Step& step) {
  for (const Step* each = &step; each->parent != nullptr; each = each->parent) {
    const Step& parent = *each->parent;
    const Tree& role = (*each)["Parent Relationship"];
    if (role == "SubPlan" || role == "InitPlan") return true;
    if (ReadsAllFirst(parent)) return false;
    const bool wants_one = parent["Join Type"] == "Semi" || parent["Join Type"] == "Anti" ||
                           parent["Inner Unique"] == "true";
    const bool has_empty_side = parent.Is("Hash Join") && parent.children.back()->rows() == 0;
    if (parent.Is("Limit") || parent.Is("Merge Join") || has_empty_side ||
        (role == "Inner" && wants_one)) {
      return true;
    }
  }
  return false;
}

/// 1 if it gave far more rows than expected, -1 if far fewer, else 0.
int Surprise(const Step& step) {
  const bool counts_rows = !step.type().starts_with("Bitmap") || step.Is("Heap Scan");
  if (!step.estimate || step.loops() == 0 || !counts_rows) return 0;
  const double expected = std::max(*step.estimate, 1.0);
  const double rows = std::max(step.rows(), 1.0);
  if (std::max(expected, rows) < kLeastRows) return 0;
  // On Greenplum one segment may have all the rows, or each a copy.
  if (rows >= kFactor * expected && rows >= 2 * step["Plan Rows"].number()) return 1;
  return expected >= kFactor * rows ? -1 : 0;
}

std::string Fix(const Inquiry& inquiry, const Step& step) {
  if (const query::Relation* const table = inquiry.TableOf(step)) {
    return fmt::format(
        "ANALYZE {};{}", table->root,
        step.conditions().empty()
            ? ""
            : " If that does not help, the condition hides a column inside a function, "
              "or its columns depend on each other: see CREATE STATISTICS.");
  }
  if (step["Function Name"] == "read_intermediate_result") {
    return "Citus has no statistics for an intermediate result. If the plan suffers, store the "
           "subquery in a table and ANALYZE it.";
  }
  if (step.Is("Function Scan")) return "Declare how many rows it gives: ALTER FUNCTION … ROWS n.";
  return "ANALYZE its tables. If that does not help, store this part in a temporary table and "
         "ANALYZE that, so that the rest is planned on facts.";
}

}  // namespace

void CheckEstimates(Inquiry& inquiry) {
  for (const Step& step : inquiry.steps) {
    const int surprise = Surprise(step);
    if (surprise == 0) continue;
    // Only where an error starts: the steps above inherit it.
    const bool is_inherited = std::ranges::any_of(
        step.subtree().subspan(1), [&](const Step& below) { return Surprise(below) == surprise; });
    if (is_inherited || step.Is("Motion") || step.Is("Materialize") ||
        (surprise < 0 && MayStopEarly(step))) {
      continue;
    }
    const char* const where = inquiry.kind == Kind::kGreenplum ? " on a segment"
                              : step.tasks > 0                 ? " in a task"
                                                               : "";
    inquiry.findings.push_back(
        {"misestimate", step.sources(), true,
         fmt::format("{} was expected to give {}{}, and gave {}.", step.label(),
                     RowCount(*step.estimate), where, RowCount(step.rows())),
         Fix(inquiry, step)});
  }
}

}  // namespace caravan::health::advise
