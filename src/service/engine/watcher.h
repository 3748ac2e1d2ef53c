#pragma once

#include <memory>
#include <string>
#include <vector>

#include "service/engine/routine.h"
#include "service/engine/shared.h"

namespace caravan::service {

/// Keeps the state file's picture of one store up to date, whoever writes to it, and queues what a
/// new version or a new target calls for. It also tells when the store is back after an outage.
class Watcher {
 public:
  Watcher(Shared& shared, std::string name, std::shared_ptr<KeptStore> kept);

  [[nodiscard]] const KeptStore& kept() const { return *kept_; }
  void Wake() { routine_.Wake(); }

 private:
  /// A row of `stores`.
  struct Known {
    std::string id;
    std::string signature;
    int64_t seen = 0;
    int64_t indexed = 0;
    int64_t floor = 0;
    std::string schemas;
  };

  std::chrono::microseconds Step(const std::stop_token& stop);
  Known ReadKnown();
  /// Returns how the store is now, with no `indexed`; nullopt if there is none yet.
  std::optional<Known> Look(const Known& known, std::vector<store::Head>& moved);
  void NoteHeads(std::span<const store::Head> heads, bool realigns, const std::stop_token& stop);
  void NoteStore(const Known& known, const Known& now);
  /// Returns whether it has come to the latest version.
  bool Index(const Known& known);
  void Register();

  Shared& shared_;
  std::string name_;
  std::shared_ptr<KeptStore> kept_;
  Time next_registration_;
  Routine routine_;
};

}  // namespace caravan::service
