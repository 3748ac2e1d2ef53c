#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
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
    kPaused,
  };

  std::string source;  // The table's name in the store,
  std::string table;   // and at the target.
  Condition condition = Condition::kFollowing;
  store::Version applied = 0;  // The version of its last entry that the target has.
  int64_t rows = 0;            // That were moved just now.
  std::string problem;
  std::string hint;
  std::string action;       // What was done just now: "create", "reload", "apply", "adopt", "drop".
  int64_t bytes = 0;        // Of the store's files that it took.
  bool is_damaged = false;  // It has failed for a file of the store.

  [[nodiscard]] bool is_stuck() const {
    return condition == Condition::kHeld || condition == Condition::kFailed;
  }
};

/// By Condition.
inline constexpr std::array<std::string_view, 5> kConditionNames = {"following", "pinned", "held",
                                                                    "failed", "paused"};
inline std::string_view NameOf(Standing::Condition condition) {
  return kConditionNames.at(static_cast<size_t>(condition));
}

/// The target has left its stores for good, so following it must end.
class Promoted : public Error {
 public:
  using Error::Error;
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

  /// Leaves the tables with these ids as they are from now on. False if it can only stop as a
  /// whole.
  virtual bool LeaveAlone(const std::set<std::string>& tables) { return tables.empty(); }
};

}  // namespace caravan::follow
