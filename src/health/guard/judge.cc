#include "health/guard/judge.h"

#include <fnmatch.h>

#include <algorithm>

namespace caravan::health::guard {
namespace {

using Names = std::vector<std::string>;

bool Has(const Names& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    std::string glob;
    for (const char c : pattern)
      glob += c == '[' || c == '\\' ? std::string{'\\', c} : std::string{c};
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

bool AppliesTo(const Rule& rule, const Suspect& suspect) {
  const Session& session = *suspect.session;
  const auto passes = [&](Names Selector::* list, const Names& names) {
    const auto is_in = [&](const Selector& selector) {
      return std::ranges::any_of(names,
                                 [&](const auto& name) { return Has(selector.*list, name); });
    };
    return ((rule.only.*list).empty() || is_in(rule.only)) && !is_in(rule.exempt);
  };
  // Caravan's sessions replicate and back up, which takes long and keeps transactions open.
  const auto names_caravan = [](const std::string& name) { return name.starts_with("caravan"); };
  if (session.is_caravan() && std::ranges::none_of(rule.only.applications, names_caravan)) {
    return false;
  }
  return passes(&Selector::roles, {session.role}) &&
         passes(&Selector::databases, {session.database}) &&
         passes(&Selector::applications, {session.application}) &&
         passes(&Selector::groups, suspect.groups);
}

/// Empty unless the readings are over every limit.
std::string Reason(const Rule& rule, const Readings& readings) {
  std::string reason;
  for (const auto& [condition, limit] : rule.limits) {
    const int64_t amount = readings.*(condition->reading);
    if (amount <= limit) return "";
    reason += (reason.empty() ? "" : ", and ") + condition->Explain(amount, limit);
  }
  return reason;
}

}  // namespace

std::vector<Breach> Judge(const std::vector<Rule>& rules, const std::vector<Suspect>& suspects) {
  std::vector<Breach> breaches;
  for (const Rule& rule : rules) {
    std::map<std::string, int64_t> running;
    for (const Suspect& suspect : suspects) {
      if (!AppliesTo(rule, suspect)) continue;
      const Session& session = *suspect.session;
      Readings readings = suspect.readings;
      if (session.is_active()) readings.concurrent_queries = ++running[session.role];
      if (rule.action == Action::kMove && session.group == rule.move_to) continue;
      if (std::string reason = Reason(rule, readings); !reason.empty()) {
        breaches.push_back({&rule, &session, std::move(reason)});
      }
    }
  }
  std::ranges::stable_sort(breaches, std::greater(),
                           [](const Breach& breach) { return breach.rule->action; });
  return breaches;
}

}  // namespace caravan::health::guard
