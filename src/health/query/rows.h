#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pg/result.h"

namespace caravan::health::query {

/// What a query gave, in bounded memory, to be compared with what another gave.
class Rows {
 public:
  /// Up to this size the rows are kept. Larger results are known by a sum of hashes.
  static constexpr size_t kKeptBytes = 8 << 20;

  explicit Rows(std::span<const pg::Result::Field> fields = {});

  /// Takes whole lines of COPY's text format.
  void Add(std::string_view lines);

  [[nodiscard]] int64_t count() const { return count_; }

  /// How these rows, called `name`, differ from the others; nullopt if they do not.
  ///
  /// Order does not count, and duplicates do. Times and numbers are compared by value: exactly,
  /// but for the last digits of floats and of quotients, which depend on the plan.
  [[nodiscard]] std::optional<std::string> Difference(const std::string& name, const Rows& other,
                                                      const std::string& other_name) const;

  /// Whether they agree with no rounding at all.
  [[nodiscard]] bool IsExactly(const Rows& other) const { return exact_hash_ == other.exact_hash_; }

  enum class Type : std::uint8_t { kText, kInstant, kExactNumber, kAnyNumeric, kDouble, kReal };

 private:
  std::vector<Type> types_;
  int64_t count_ = 0;
  uint64_t exact_hash_ = 0;
  uint64_t rounded_hash_ = 0;
  std::optional<std::string> kept_ = "";
};

}  // namespace caravan::health::query
