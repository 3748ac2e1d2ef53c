#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace caravan::health::guard {

/// How much of each thing that a rule can limit one session has; kNone if it is not in that state.
struct Readings {
  static constexpr int64_t kNone = -1;

  int64_t run_time = kNone;  // Times are in microseconds.
  int64_t idle_in_transaction = kNone;
  int64_t blocking = kNone;
  int64_t export_time = kNone;
  int64_t spill_bytes = kNone;
  int64_t spill_files = kNone;
  /// Its place, oldest first, among its role's running queries that the rule applies to.
  int64_t concurrent_queries = kNone;
};

struct Condition {
  enum class Unit : std::uint8_t { kTime, kBytes, kCount };

  std::string_view key;  // In a file of rules.
  Unit unit;
  int64_t Readings::* reading;
  std::string_view phrase;  // With {} for the amount.

  /// `has run for 2m05s, over the limit of 2m00s`
  [[nodiscard]] std::string Explain(int64_t amount, int64_t limit) const;
};

std::span<const Condition> AllConditions();

}  // namespace caravan::health::guard
