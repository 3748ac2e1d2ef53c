#pragma once

// What all parts of the engine share.

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "service/engine/alerts.h"
#include "service/engine/outages.h"
#include "service/engine/tally.h"
#include "store/shared_store.h"

namespace caravan::service {

struct KeptStore {
  KeptStore(const std::string& place, std::string id)
      : url(place), store(place, std::move(id), job) {}

  std::string url;
  Job job;
  store::SharedStore store;
  std::atomic<bool> has_news = true;  // For its targets' registrations.
};

/// Safe from any thread.
class KeptStores {
 public:
  /// Throws if it is not in the configuration.
  std::shared_ptr<KeptStore> Get(const std::string& name) const;
  [[nodiscard]] std::map<std::string, std::shared_ptr<KeptStore>> all() const;
  /// Ends the waits of those that are gone or have moved.
  void Reconfigure(const Config& config, StateFile& state);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<KeptStore>> stores_;
};

struct Shared {
  Shared(std::shared_ptr<const Config> config, const Log& its_log)
      : log(its_log), state(std::move(config)), alerts(log, state), outages(alerts) {}

  const Log& log;
  StateFile state;
  Alerts alerts;
  Outages outages;
  KeptStores stores;
  Tally tally;
};

}  // namespace caravan::service
