#pragma once

// What to do for each table of a database, from what the store has and what the target shows.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "follow/database.h"
#include "follow/pairing.h"
#include "warehouse/replica.h"

namespace caravan::follow {

struct Task {
  warehouse::Update::Kind kind = warehouse::Update::Kind::kMark;
  std::vector<store::Entry> entries;  // Of changes, or a chain.
  bool overwrites = false;            // Whatever rows the table has.
  bool adopts = false;                // It must have the rows of the head.
  bool must_vouch = false;
  bool forgets = false;
  warehouse::Marker::Stop stop = warehouse::Marker::Stop::kNone;
};

struct Plan {
  Pairing pairing;
  warehouse::Found found;
  Standing standing;
  std::optional<Task> task;
  bool is_further_on = false;

  /// Whether its marker is for this very table of `store`.
  [[nodiscard]] bool is_marked(const store::Store& store) const {
    return found.marker && found.marker->store == store.id() &&
           found.marker->source == pairing.head.table;
  }
  void Stop(Standing::Condition condition, std::string problem = {}, std::string hint = {});
};

class Planner {
 public:
  /// What earlier tries have shown, by the tables' ids.
  struct Lessons {
    std::set<std::string> unalterable;
    std::set<std::string> drifted;
    std::map<store::Version, std::string> commits;  // That are known to be the store's.
  };

  Planner(const store::Store& store, const store::State& state, const DatabaseOptions& options,
          const warehouse::Replica& replica, Lessons& lessons)
      : store_(store), state_(state), options_(options), replica_(replica), lessons_(lessons) {}

  /// Sets the plan's standing, and its task if there is something to do.
  void Decide(Plan& plan);

 private:
  bool IsStopped(Plan& plan) const;
  void DecideUnmarked(Plan& plan, const std::string& problem);
  void DecideMarked(Plan& plan);
  void DecideDropped(Plan& plan);
  void Advance(Plan& plan);
  Task& Load(Plan& plan, warehouse::Update::Kind kind = warehouse::Update::Kind::kLoad);
  bool HasForked(const warehouse::Marker& marker);

  const store::Store& store_;
  const store::State& state_;
  const DatabaseOptions& options_;
  const warehouse::Replica& replica_;
  Lessons& lessons_;
};

inline constexpr const char* kHeldHint =
    "--adopt takes it as it is if its rows are the store's, and --mode replace overwrites it";

}  // namespace caravan::follow
