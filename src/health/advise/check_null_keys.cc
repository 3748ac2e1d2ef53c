// A join key with many NULLs, which all hash to one segment or task.

#include <fmt/format.h>

#include <algorithm>

#include "health/advise/check.h"
#include "health/document/amounts.h"

namespace caravan::health::advise {
namespace {

constexpr double kLeastNulls = 1000;

/// `receivers` is 0 if it is not known.
void Judge(Inquiry& inquiry, const rewrite::Key& key, double receivers, const std::string& place) {
  const double fraction = inquiry.catalog.NullFraction(*key.table, key.column);
  const double load = 1 + fraction * (receivers - 1);
  if (fraction < 0.2 && load < 2) return;
  const std::string name = key.table->root + '.' + key.column;
  if (std::ranges::count(inquiry.findings, name, &Finding::object) > 0) return;
  inquiry.null_keys.push_back(key);
  inquiry.findings.push_back(
      {"null-join-key", name, true,
       fmt::format(
           "{} of {} is NULL. The join sends all those rows to one {}{}, though none of them "
           "can match.",
           document::Percent(fraction, 1), name, place,
           receivers > 0 ? fmt::format(", which gets {:.1f} times its share", load) : ""),
       "Keep them out of the join. Where it drops them, add IS NOT NULL. Where an outer join keeps "
       "them, join the other rows, and add these with UNION ALL."});
}

bool DropsNulls(const Step& motion, const Reference& key) {
  return std::ranges::any_of(motion.subtree(), [&](const Step& step) {
    const std::string conditions = step.conditions() + step["Hash Cond"].text;
    const bool must_hold = !step.is_join() || step["Join Type"] == "Inner";
    return must_hold && std::ranges::any_of(References(conditions), [&](const Reference& each) {
             return (each.is_compared || each.is_not_null) && !each.is_optional &&
                    each.column == key.column && each.alias == key.alias;
           });
  });
}

void CheckGreenplum(Inquiry& inquiry) {
  for (const Step* motion : Redistributions(inquiry)) {
    const std::vector<Reference> keys = References((*motion)["Hash Key"].text);
    // With several columns, rows pile up only where all are NULL, which statistics do not tell.
    if (keys.size() != 1 || RowsSent(*motion) < kLeastNulls || DropsNulls(*motion, keys[0]))
      continue;
    for (const Step& scan : motion->subtree()) {
      const query::Relation* const table =
          scan["Alias"] == keys[0].alias ? inquiry.TableOf(scan) : nullptr;
      if (table == nullptr) continue;
      Judge(inquiry, {table, keys[0].column}, (*motion)["Receivers"].number(), "segment");
    }
  }
}

/// Its plans do not show the keys of a repartition, so they come from the query's text.
void CheckCitus(Inquiry& inquiry) {
  if (inquiry.steps.empty() || !Repartitions(inquiry)) return;
  const std::vector<Reference> references = References(inquiry.sql);
  for (const auto& [left, right] : rewrite::JoinKeys(inquiry.sql, inquiry.catalog, inquiry.stop)) {
    if (!CrossesNodes(left, right)) continue;
    for (const rewrite::Key& key : {left, right}) {
      const bool is_filtered = std::ranges::any_of(references, [&](const Reference& each) {
        return each.column == key.column && each.is_not_null;
      });
      if (!is_filtered) Judge(inquiry, key, 0, "task");
    }
  }
}

}  // namespace

void CheckNullKeys(Inquiry& inquiry) {
  if (inquiry.kind == Kind::kGreenplum) CheckGreenplum(inquiry);
  if (inquiry.kind == Kind::kCitus) CheckCitus(inquiry);
}

}  // namespace caravan::health::advise
