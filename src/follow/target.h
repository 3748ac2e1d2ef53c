#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::follow {

/// How one table of a target stands.
struct Standing {
  enum class Condition : std::uint8_t {
    kFollowing,
    kPinned,  // Taken backwards, and left there until it is resumed.
    kHeld,    // It may have rows that the store lacks, so it is left alone.
    kFailed,
  };

  std::string source;  // The table's name in the store,
  std::string table;   // and at the target.
  Condition condition = Condition::kFollowing;
  store::Version applied = 0;  // The version of its last entry that the target has.
  int64_t rows = 0;            // That were moved just now.
  std::string problem;
};

/// Something that is brought to a store's versions, exactly once: a warehouse, or Kafka.
class Target {
 public:
  virtual ~Target() = default;

  /// For people, and the same from run to run; never with a secret.
  [[nodiscard]] virtual std::string label() const = 0;

  /// Brings each chosen table to where `state` has it. A table or stream that cannot go on holds up
  /// no other. Throws only if nothing can be done for now, and may then be called again.
  virtual std::vector<Standing> CatchUp(const store::Store& store, const store::State& state) = 0;
};

}  // namespace caravan::follow
