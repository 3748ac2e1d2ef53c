#include "health/advise/check.h"

#include <algorithm>
#include <cmath>

#include "core/units.h"

namespace caravan::health::advise {

std::string RowCount(double rows) { return Count(std::llround(std::min(rows, 1e18)), "row"); }

std::vector<const Step*> Redistributions(const Inquiry& inquiry) {
  std::vector<const Step*> motions;
  for (const Step& step : inquiry.steps) {
    if (step.type() != "Redistribute Motion") continue;
    const Step* user = step.parent;
    while (user != nullptr && (user->Is("Hash") || user->Is("Sort") || user->Is("Materialize"))) {
      user = user->parent;
    }
    if (user != nullptr && user->is_join()) motions.push_back(&step);
  }
  return motions;
}

double RowsSent(const Step& motion) {
  const Step& source = *motion.children.at(0);
  return (source.is_measured() ? source.rows() : source.estimate.value_or(0)) *
         motion["Senders"].number();
}

bool Repartitions(const Inquiry& inquiry) {
  const auto says = [&](const char* words) {
    return inquiry.refusal.find(words) != std::string::npos;
  };
  return says("repartition") || says("co-located") ||
         std::ranges::any_of(inquiry.steps, [](const Step& step) {
           return !step["Distributed Query"]["Job"]["Dependent Jobs"].empty();
         });
}

bool CrossesNodes(const rewrite::Key& left, const rewrite::Key& right) {
  const auto places_rows = [](const rewrite::Key& key) {
    return key.column == key.table->distribution_column;
  };
  return !left.table->distribution_column.empty() && !right.table->distribution_column.empty() &&
         !(places_rows(left) && places_rows(right) &&
           left.table->colocation == right.table->colocation);
}

}  // namespace caravan::health::advise
