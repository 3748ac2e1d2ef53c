#pragma once

#include <memory>
#include <string>

#include "follow/target.h"
#include "warehouse/warehouse.h"

namespace caravan::follow {

struct DatabaseOptions {
  warehouse::TableChoice choice;
  std::string stream;  // If not empty, just the tables of this one.
  std::string into;
  std::string into_schema;
  warehouse::Access access;
  warehouse::LoadOptions load;  // For new tables.
  bool replace = false;         // Overwrite a table that is unmarked, drifted or further on.
  bool adopt = false;
  bool repair = false;
  bool apply_drops = false;  // Drop the columns and tables that the source has dropped.
  bool land_diffs = false;   // Also add each diff's rows to the target's own diff table.

  /// For a single run that a user asked for. It makes a table again that has gone, looks again at
  /// one that is held, and with `replace` or `adopt` passes over a pause, a pin and a promotion.
  bool once = false;
  bool at_moment = false;    // The user named the version.
  bool only_marked = false;  // Just the tables that the target has, whatever their names there.
  bool dry_run = false;
  /// The state that it is given has been cut down to the tables and schemas that it is to bring, so
  /// it need look at no other table's marker. None of them may be a stream's.
  bool by_state = false;

  [[nodiscard]] bool overrules() const { return once && (replace || adopt); }
  /// A pause of the whole target, and its promotion. Work from a queue may be older than either.
  [[nodiscard]] bool overrules_controls() const { return overrules() && !by_state; }
};

/// A Target that keeps its sessions and staging tables from one call to the next.
class DatabaseTarget : public Target {
 public:
  /// Sets it to other work, and forgets what it has seen. `access` and `load` must not change. With
  /// `completes`, the next call makes missing views and foreign keys even if it changes no table.
  virtual void Aim(DatabaseOptions options, bool completes) = 0;
};

/// Does not connect yet.
std::unique_ptr<DatabaseTarget> OpenDatabase(const std::string& url, DatabaseOptions options,
                                             Job& job);

}  // namespace caravan::follow
