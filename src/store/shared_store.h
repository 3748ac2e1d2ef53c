#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "store/store.h"

namespace caravan::store {

/// A store that stays open for many short pieces of work, none of which then pays for its other
/// tables or its history. Safe from any thread.
class SharedStore {
 public:
  /// Opens nothing yet. If an `id` is known, no other store will do, and none is made. `job` must
  /// outlive this and its views.
  SharedStore(std::string place, std::string id, Job& job)
      : place_(std::move(place)), id_(std::move(id)), job_(job) {}

  /// The latest version, with just the tables of those names, for one thread to read or to add
  /// entries to. Makes the store if there is none.
  std::unique_ptr<Store> View(std::span<const TableName> names, Job& job);
  /// Calls `look` with the latest version, while no view can refresh or commit. False if there is
  /// no store yet.
  bool Inspect(const std::function<void(const Store&)>& look);
  /// Frees what was kept of its commits; with `all`, also what is slow to read again. Never waits.
  void Trim(bool all);

 private:
  /// Null if there is none, and none is to be made.
  std::shared_ptr<Store> Refreshed(bool creates);

  std::string place_;
  std::string id_;
  Job& job_;
  std::mutex mutex_;
  std::shared_ptr<Store> whole_;
};

}  // namespace caravan::store
