#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/schema.h"
#include "core/table.h"
#include "storage/folder.h"
#include "store/state.h"

namespace caravan::store {

class Blobs;
class Log;
struct Identity;

/// A store's history. Its const methods are safe from any thread, but not during the others: give
/// each thread that follows or writes a Store of its own. Damage is an Error that names the file.
class Store {
 public:
  static bool IsOne(const std::string& place, Job& job);
  /// Throws if there is none, or if it is of a newer format.
  static std::unique_ptr<Store> Open(const std::string& place, Job& job);
  /// Makes one if the place is empty or missing. `id` is for a second site of another store.
  static std::unique_ptr<Store> OpenOrCreate(const std::string& place, Job& job,
                                             const std::string& id = {});
  ~Store();

  /// The same at each of its sites.
  [[nodiscard]] const std::string& id() const { return id_; }
  /// Whether its latest commit was copied here from another site.
  [[nodiscard]] bool is_second_site() const;
  [[nodiscard]] std::string label() const { return folder_->label(); }
  [[nodiscard]] storage::Folder& folder() const { return *folder_; }
  [[nodiscard]] Log& log() const { return *log_; }
  [[nodiscard]] Blobs& blobs() const { return *blobs_; }

  /// As of Open(), the last Refresh(), or the last commit through this object.
  [[nodiscard]] const State& state() const;
  /// Returns whether there are new versions. Cheap enough to poll.
  bool Refresh();

  /// Throws if that version has expired or does not exist.
  [[nodiscard]] State StateAt(Version version) const;
  /// The last version committed by then. Throws if there is none, or it has expired.
  [[nodiscard]] Version VersionAt(Time time) const;
  /// `state`, with the tables of each stream as they were when it was last whole.
  [[nodiscard]] State Published(State state) const;

  [[nodiscard]] Entry EntryOf(const Head& head) const;
  /// The snapshot, and then each entry of changes up to `head`.
  [[nodiscard]] std::vector<Entry> Chain(const Head& head) const;
  /// The entries after the one at `applied`, oldest first. nullopt if Chain() must be taken
  /// instead: one of them is a snapshot or has expired, or the table had no entry at `applied`.
  [[nodiscard]] std::optional<std::vector<Entry>> ChangesSince(const Head& head,
                                                               Version applied) const;
  /// nullopt if the table has no entry at that version, or it has expired.
  [[nodiscard]] std::optional<Entry> FindEntry(const std::string& table, Version version) const;

  [[nodiscard]] Table TableOf(const Entry& entry) const;
  [[nodiscard]] Schema SchemaOf(const Blob& blob) const;

 private:
  friend class SharedStore;

  Store(std::unique_ptr<storage::Folder> folder, const Identity& identity);
  Store(std::unique_ptr<storage::Folder> folder, const std::shared_ptr<Store>& whole);

  std::unique_ptr<storage::Folder> folder_;
  std::string id_;
  std::unique_ptr<Log> log_;
  std::unique_ptr<Blobs> blobs_;
};

}  // namespace caravan::store
