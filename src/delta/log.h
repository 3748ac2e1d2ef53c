#pragma once

#include <optional>
#include <string>
#include <vector>

#include "delta/state.h"
#include "storage/folder.h"

namespace caravan::delta {

inline constexpr const char* kLogFolder = "_delta_log/";

/// The file's whole name, for people.
std::string Locate(const storage::Folder& table, const std::string& name);

/// Whether the folder seems to hold a table. It costs one or two requests.
bool HasLog(storage::Folder& folder);

/// A table's commits, at reader version 1 and writer version 2. It writes checkpoints and deletes
/// old commits as the table's properties say. Use from one thread at a time.
///
/// Commits are deleted in order, so while one is there, none after it was ever deleted. That tells
/// a slow process whether a free number is the next one or an old one.
class Log {
 public:
  struct Listing {
    std::vector<Version> commits;
    std::vector<Version> checkpoints;
  };

  /// Reads the latest state. Throws Damage, or an Error if the table needs more of a reader.
  explicit Log(storage::Folder& folder);

  [[nodiscard]] const State& state() const { return state_; }
  void Refresh();

  /// Makes `commit`, which needs an id of its own, the next version. Otherwise it refreshes and
  /// returns false: another was quicker, or so much has happened since that the log cannot tell.
  /// So only what can be told from the state may be tried again, as also after an Error.
  bool TryAppend(Commit commit);

  /// These are nullopt if the file is not there.
  [[nodiscard]] std::optional<Commit> Read(Version version) const;
  [[nodiscard]] std::optional<State> ReadCheckpoint(Version version) const;
  /// What there is from `first` on, in order.
  [[nodiscard]] Listing List(Version first = 0) const;

 private:
  void Load();
  void LoadFrom(Version first);
  [[nodiscard]] bool IsStillThere(Version version, size_t hash) const;
  void RequireReadable() const;
  void RequireWritable(const Commit& commit) const;
  void ForgetOldRemovals();
  /// What `_last_checkpoint` says; 0 if nothing.
  [[nodiscard]] Version ReadHint() const;
  void CheckpointIfDue();
  void CleanUp();

  storage::Folder& folder_;
  State state_;
  size_t hash_ = 0;         // Of the bytes of the latest commit.
  Version checkpoint_ = 0;  // The latest that it knows of.
  bool is_sure_ = false;    // Whether `state_` was seen to be of the table's own history.
};

}  // namespace caravan::delta
