#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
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
  /// A view of `whole`, through which it refreshes and appends. Its state has just the tables, live
  /// or dropped, whose names Include() is given.
  Log(storage::Folder& folder, std::shared_ptr<Log> whole);

  /// For a view: also refreshes it. Any other log has all tables anyway.
  void Include(std::span<const TableName> names);
  /// To be held by whoever uses a log that has views.
  [[nodiscard]] std::mutex& turn() { return turn_; }
  /// Free what was kept of ordinary commits, or of all files. Safe from any thread.
  void ForgetCommits() const { kept_->commits.Clear(); }
  void Forget() const;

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
  /// What was read, which a log shares with its views.
  struct Kept {
    Cache<Version, Commit> commits{8 << 20};
    Cache<Version, Commit> large{0};  // One of very many tables, which would push all others out.
    Cache<Version, Checkpoint> floors{0};
  };

  void Load();
  /// With the whole log's turn.
  void Narrow();
  const std::multimap<TableName, std::string>& Dropped();
  /// The latest usable checkpoint up to `version`, or else the floor, or else the empty store.
  [[nodiscard]] State StartFor(Version version) const;
  [[nodiscard]] std::shared_ptr<const Commit> TryRead(Version version) const;
  void ReadOn(Version after, Version last, const std::function<void(const Commit&)>& take) const;
  /// Reads them into the cache side by side, if each is a wait for a server.
  void Prefetch(Version first, Version last) const;
  [[nodiscard]] bool IsStillThere(Version version, const std::string& id) const;
  void Take(const Commit& commit);
  bool Create(const Commit& commit);
  void WriteFloor(Version version);
  void CheckpointIfDue();

  storage::Folder& folder_;
  std::string site_;
  State state_;
  int64_t work_to_open_ = 0;  // Since the last checkpoint, counted in entries.
  std::shared_ptr<Kept> kept_ = std::make_shared<Kept>();

  std::mutex turn_;
  std::optional<std::multimap<TableName, std::string>> dropped_;  // The ids, once a view has asked.
  std::shared_ptr<Log> whole_;                                    // Null unless it is a view.
  std::set<TableName> included_;
};

}  // namespace caravan::store
