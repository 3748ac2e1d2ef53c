#include "follow/batches.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/definition.h"

namespace caravan::follow {
namespace {

/// Disjoint sets of numbers, which are joined by naming the same thing.
class Ties {
 public:
  explicit Ties(size_t count) : leaders_(count) { std::iota(leaders_.begin(), leaders_.end(), 0); }

  void Tie(size_t member, const std::string& thing) {
    const size_t other = firsts_.try_emplace(thing, member).first->second;
    const size_t leader = LeaderOf(other);
    leaders_[LeaderOf(member)] = leader;
  }

  size_t LeaderOf(size_t member) {
    while (leaders_[member] != member) member = leaders_[member] = leaders_[leaders_[member]];
    return member;
  }

 private:
  std::vector<size_t> leaders_;
  std::map<std::string, size_t> firsts_;
};

struct Weighed {
  /// In the order that they go: changes are quick, and a diff table must be there before its rows.
  enum class Class : std::uint8_t { kExisting, kNew, kLanding };

  Unit unit;
  Class kind = Class::kNew;
  int64_t relations = 0;
  int64_t bytes = 0;
};

Weighed Weigh(Unit unit, bool lands_diffs) {
  Weighed weighed{std::move(unit)};
  bool lands = false;
  for (const Plan* plan : weighed.unit) {
    if (plan->found.exists) weighed.kind = Weighed::Class::kExisting;
    weighed.relations += std::max<int64_t>(std::ssize(plan->found.members), 1);
    for (const store::Entry& entry : plan->task->entries) {
      if (entry.parts.size() > 1) weighed.relations += std::ssize(entry.parts);
      for (const store::File& file : entry.files()) weighed.bytes += file.bytes;
      lands = lands || (lands_diffs && entry.diff && !entry.diff->table.name.empty());
    }
  }
  if (lands) weighed.kind = Weighed::Class::kLanding;
  return weighed;
}

}  // namespace

std::vector<Unit> FindUnits(std::span<Plan> plans, const store::Store& store,
                            bool with_foreign_keys) {
  Ties ties(plans.size());
  std::set<TableName> changing;
  for (const Plan& plan : plans) {
    if (with_foreign_keys && plan.task && plan.found.triggers > 0)
      changing.insert(plan.pairing.head.name);
  }
  for (size_t i = 0; i < plans.size(); ++i) {
    const Pairing& pairing = plans[i].pairing;
    if (!pairing.head.stream.empty()) ties.Tie(i, "stream " + pairing.head.stream);
    if (pairing.awaits_name) ties.Tie(i, "name " + pairing.name.sql());
    if (pairing.now != pairing.name) ties.Tie(i, "name " + pairing.now.sql());
    if (!changing.contains(pairing.head.name) || pairing.is_dropped) continue;
    ties.Tie(i, "key " + pairing.head.name.sql());
    const Table table = store.TableOf(store.EntryOf(pairing.head));
    if (!table.definition) continue;
    for (const auto& constraint : table.definition->constraints) {
      if (changing.contains(constraint.referenced))
        ties.Tie(i, "key " + constraint.referenced.sql());
    }
  }
  std::map<size_t, size_t> places;
  std::vector<Unit> units;
  for (size_t i = 0; i < plans.size(); ++i) {
    const auto [place, is_new] = places.try_emplace(ties.LeaderOf(i), units.size());
    if (is_new) units.emplace_back();
    units[place->second].push_back(&plans[i]);
  }
  return units;
}

std::vector<std::vector<Unit>> GatherUnits(std::vector<Unit> units, bool lands_diffs) {
  constexpr int64_t kMostRelations = 200;
  constexpr int64_t kMostBytes = 32 << 20;
  constexpr int64_t kMostNewBytes = 1 << 30;  // One table's index is built while another loads.
  std::vector<Weighed> all;
  all.reserve(units.size());
  for (Unit& unit : units) all.push_back(Weigh(std::move(unit), lands_diffs));
  std::ranges::stable_sort(all, {}, [](const Weighed& one) {
    return std::pair(one.kind, one.kind == Weighed::Class::kNew ? -one.bytes : one.bytes);
  });

  std::vector<std::vector<Unit>> batches;
  Weighed sum;
  for (Weighed& one : all) {
    sum.relations += one.relations;
    sum.bytes += one.bytes;
    if (batches.empty() || one.kind != sum.kind || sum.relations > kMostRelations ||
        sum.bytes > (one.kind == Weighed::Class::kNew ? kMostNewBytes : kMostBytes)) {
      batches.emplace_back();
      sum = {{}, one.kind, one.relations, one.bytes};
    }
    batches.back().push_back(std::move(one.unit));
  }
  return batches;
}

}  // namespace caravan::follow
