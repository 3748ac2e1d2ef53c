#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/folder.h"
#include "store/cache.h"
#include "store/documents.h"

namespace caravan::store {

/// The numbered commits, and the checkpoints that spare reading them all. Threads as for Store.
///
/// Expiry deletes commits in order, so while one is there, none after it was ever deleted. That
/// tells a slow process whether a free number is the next one or an old one.
class Log {
 public:
  Log(storage::Folder& folder, std::string site);

  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] const std::string& site() const { return site_; }
  bool Refresh();

  /// Makes `commit` the next version; or, if another was quicker, refreshes and returns false.
  bool TryAppend(Commit commit);
  /// The same for a commit from another site, which keeps its number, id and time.
  bool TryCopy(const Commit& commit);
  /// Leaves its own history for another site's later floor, whose files must be here.
  void JumpTo(const Checkpoint& floor, const Commit& commit);
  void WriteCheckpoint();

  /// Their entries have their version, commit and time.
  [[nodiscard]] std::shared_ptr<const Commit> Read(Version version) const;
  /// `version` is between the floor and the latest.
  [[nodiscard]] State At(Version version) const;
  /// Null if nothing has expired.
  [[nodiscard]] std::shared_ptr<const Checkpoint> floor() const;
  /// nullopt if the file is gone.
  [[nodiscard]] std::optional<Checkpoint> ReadCheckpoint(std::string_view folder,
                                                         Version version) const;

  [[nodiscard]] std::optional<Entry> Find(const std::string& table, Version version) const;
  [[nodiscard]] std::vector<Entry> Chain(const Head& head) const;

 private:
  void Load();
  /// The latest usable checkpoint up to `version`, or else the floor, or else the empty store.
  [[nodiscard]] State StartFor(Version version) const;
  [[nodiscard]] std::shared_ptr<const Commit> TryRead(Version version) const;
  [[nodiscard]] bool IsStillThere(Version version, const std::string& id) const;
  void Take(const Commit& commit);
  bool Create(const Commit& commit);
  void WriteFloor(Version version);
  void CheckpointIfDue();

  storage::Folder& folder_;
  std::string site_;
  State state_;
  int64_t work_to_open_ = 0;  // Since the last checkpoint, counted in entries.
  mutable Cache<Version, Commit> commits_{8 << 20};
  mutable Cache<Version, Checkpoint> floors_{0};
};

}  // namespace caravan::store
