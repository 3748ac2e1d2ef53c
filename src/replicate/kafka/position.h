#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

#include "replicate/kafka/json.h"

namespace caravan::replicate {

/// Where a change stands in its database's log.
struct SourcePosition {
  enum class Grain : std::uint8_t {
    kNone,         // The message gives no position.
    kTransaction,  // Many changes to one row may share it.
    kStatement,    // Several rows may share it.
    kChange,
  };

  Grain grain = Grain::kNone;
  std::array<uint64_t, 4> major{};
  uint64_t minor = 0;
  uint64_t transaction = 0;  // If not 0, `minor` alone orders the changes that share it.
  int64_t time = 0;          // Microseconds since 1970 by the source's clock; 0 if unknown.
  /// If not, it orders the changes to one row, but a later commit may have a lower one. Not stored.
  bool only_rises = true;

  [[nodiscard]] bool exists() const { return grain != Grain::kNone; }

  /// From the `source` of an envelope. Connectors that Caravan does not know give none.
  static SourcePosition OfDebezium(const Json& source);
  /// From a number of up to 76 digits, such as GoldenGate's `pos`.
  static SourcePosition OfDigits(std::string_view digits);
};

/// The order of two positions that exist.
std::strong_ordering Compare(const SourcePosition& one, const SourcePosition& other);

/// Whether `one` came first beyond doubt, so that it may be dropped for it. A position can go back
/// with no replay, after a failover or a restart of the connector; the source's clock then does
/// not.
bool Precedes(const SourcePosition& one, const SourcePosition& other);

bool Coincides(const SourcePosition& one, const SourcePosition& other);

}  // namespace caravan::replicate
