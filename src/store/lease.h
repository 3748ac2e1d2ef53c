#pragma once

#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "storage/folder.h"
#include "store/commit.h"

namespace caravan::store {

/// Tells expiry that a process is at work, for as long as this lives. Safety never rests on its
/// clock: a writer that was taken for dead cannot commit, and a reader finds its files missing.
class Lease {
 public:
  struct Held {
    std::string id;
    Version reads = 0;
    Time renewed;

    [[nodiscard]] bool has_lapsed() const { return Now() - renewed > std::chrono::hours(1); }
  };

  /// Versions from `reads` on do not expire, unless that is 0. Throws if the store is read-only.
  Lease(storage::Folder& folder, Version reads);
  ~Lease();
  /// For a reader, who can do without one: null if the store is read-only.
  static std::unique_ptr<Lease> TryToRead(storage::Folder& folder, Version reads);

  [[nodiscard]] const std::string& id() const { return id_; }
  /// Leaves it to lapse by itself.
  void Abandon() { abandoned_ = true; }

  static std::vector<Held> List(storage::Folder& folder);
  static void Break(storage::Folder& folder, const std::string& id);

 private:
  void Renew();

  storage::Folder& folder_;
  std::string id_;
  Version reads_;
  bool abandoned_ = false;
  std::jthread renewer_;
};

}  // namespace caravan::store
