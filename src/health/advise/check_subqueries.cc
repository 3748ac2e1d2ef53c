// A subquery that runs once for each row of the query round it.

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "core/units.h"
#include "health/advise/check.h"
#include "health/document/amounts.h"

namespace caravan::health::advise {
namespace {

/// Whether one of a step's own expressions has `phrase`, and not just the start of a longer number.
bool Mentions(const Step& step, const std::string& phrase) {
  const auto has_it = [&](const Tree& value) {
    for (size_t at = 0; (at = value.text.find(phrase, at)) != std::string::npos; ++at) {
      if (std::isdigit(static_cast<unsigned char>(value.text[at + phrase.size()])) == 0)
        return true;
    }
    return false;
  };
  return std::ranges::any_of(step.node->children, [&](const Tree& member) {
    return member.key != "Plans" && member.Any(has_it);
  });
}

bool IsSubplanForEachRow(const Step& step) {
  if (step["Parent Relationship"] != "SubPlan") return false;
  const std::string& name = step["Subplan Name"].text;
  const bool may_be_hashed = Mentions(*step.parent, name + " or hashed");
  return !Mentions(*step.parent, "hashed " + name) && (!may_be_hashed || step.loops() > 1);
}

bool ReadsEverything(const Step& step) {
  return step.Is("Seq Scan") || step.Is("CTE Scan") || step.Is("Function Scan") ||
         step.Is("Shared Scan") || step.Is("Foreign Scan");
}

/// The inside of a LATERAL join, where a scan is filtered by the outer row.
bool IsLateral(const Step& step) {
  if (step["Parent Relationship"] != "Inner" || !step.parent->Is("Nested Loop")) return false;
  const auto is_outer = [&](const Reference& reference) {
    return !reference.alias.empty() && std::ranges::none_of(step.subtree(), [&](const Step& inner) {
      return inner["Alias"] == reference.alias;
    }) && std::ranges::any_of(step.parent->subtree(), [&](const Step& other) {
      return other["Alias"] == reference.alias;
    });
  };
  return std::ranges::any_of(step.subtree().subspan(1), [&](const Step& scan) {
    return ReadsEverything(scan) && std::ranges::any_of(References(scan.conditions()), is_outer);
  });
}

}  // namespace

void CheckSubqueries(Inquiry& inquiry) {
  for (const Step& step : inquiry.steps) {
    const bool is_lateral = IsLateral(step);
    if (!is_lateral && !IsSubplanForEachRow(step)) continue;
    const bool reads_all = std::ranges::any_of(step.subtree(), ReadsEverything);
    const bool is_uncorrelated = step.Is("Materialize");
    const Step& outer =
        is_lateral ? **(std::ranges::find(step.parent->children, &step) - 1) : *step.parent;
    std::string evidence = fmt::format(
        "{} runs once for each row of {}, and each time {} {}.",
        is_lateral ? "A lateral subquery" : "A subquery (" + step["Subplan Name"].text + ")",
        outer.label(), reads_all ? "reads all of" : "looks up", step.sources());
    if (step.is_measured()) {
      evidence +=
          fmt::format(" It ran {} and took {} in all.", Count(std::llround(step.loops()), "time"),
                      document::Seconds(step.total_seconds));
    }
    inquiry.findings.push_back(
        {"correlated-subquery", step.sources(), reads_all, evidence,
         is_uncorrelated
             ? "Its result is too large to hash. Raise work_mem; or, where neither side has NULLs, "
               "write NOT IN as NOT EXISTS."
             : "Compute it once for all keys with GROUP BY, and join the result. If only a few "
               "rows "
               "need it, an index on the columns that correlate it will do."});
  }
}

}  // namespace caravan::health::advise
