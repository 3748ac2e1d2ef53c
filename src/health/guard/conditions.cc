#include "health/guard/conditions.h"

#include <array>

#include "core/names.h"
#include "core/units.h"

namespace caravan::health::guard {

using Unit = Condition::Unit;

std::span<const Condition> AllConditions() {
  static constexpr auto kConditions = std::to_array<Condition>({
      {"run_time", Unit::kTime, &Readings::run_time, "has run for {}"},
      {"idle_in_transaction", Unit::kTime, &Readings::idle_in_transaction,
       "has been idle in a transaction for {}"},
      {"blocking", Unit::kTime, &Readings::blocking, "has kept another session waiting for {}"},
      {"export_time", Unit::kTime, &Readings::export_time, "has exported in one stream for {}"},
      {"spill_bytes", Unit::kBytes, &Readings::spill_bytes, "has spilled {}"},
      {"spill_files", Unit::kCount, &Readings::spill_files, "has spilled to {} files"},
      {"concurrent_queries", Unit::kCount, &Readings::concurrent_queries,
       "brings its role to {} queries at once"},
  });
  return kConditions;
}

std::string Condition::Explain(int64_t amount, int64_t limit) const {
  const auto spell = [this](int64_t number) {
    if (unit == Unit::kTime) return Duration(static_cast<double>(number) / 1e6);
    return unit == Unit::kBytes ? Bytes(number) : Count(number);
  };
  return Clause(phrase, spell(amount)) + ", over the limit of " + spell(limit);
}

}  // namespace caravan::health::guard
