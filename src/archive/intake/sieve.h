#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "archive/fresh_file.h"
#include "archive/intake/rules.h"
#include "archive/intake/tape.h"
#include "kafka/feed.h"

namespace caravan::archive::intake {

/// Packed records, by day.
using Sifted = std::map<Day, std::string>;

/// Applies the rules before anything is built. For one thread.
class Sieve {
 public:
  explicit Sieve(const Rules& rules);

  Sifted Sift(std::span<const kafka::Feed::Delivery> deliveries);

 private:
  [[nodiscard]] bool FieldsMatch() const;
  /// nullopt if the message is not kept.
  std::optional<Day> Judge(const kafka::Message& message);

  const Rules& rules_;
  std::vector<std::optional<double>> numbers_;  // Of Rules::fields, where the value is one.
  Tape tape_;
};

}  // namespace caravan::archive::intake
