#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "follow/database.h"
#include "service/config/config.h"

namespace caravan::service {

/// What stays open from one run to the next, for one store and one place that it goes to.
struct Session {
  Session(std::shared_ptr<const Config> its_config, std::string its_key, Limits limits)
      : config(std::move(its_config)), key(std::move(its_key)), job(limits) {}

  std::shared_ptr<const Config> config;
  std::string key;
  Job job;
  std::unique_ptr<follow::DatabaseTarget> database;
  std::unique_ptr<store::Store> first_site;
  std::unique_ptr<store::Store> second_site;
  int runs = 0;
  size_t notes = 0;  // That were logged.
  Time used;
};

/// Those that no run has just now. Safe from any thread.
class Sessions {
 public:
  std::shared_ptr<Session> Take(const std::shared_ptr<const Config>& config, const std::string& key,
                                const Limits& limits);
  void Return(std::shared_ptr<Session> session);
  void CloseIdle(std::chrono::microseconds idle);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Session>> idle_;
};

}  // namespace caravan::service
