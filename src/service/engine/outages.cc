#include "service/engine/outages.h"

namespace caravan::service {

void Outages::NoteDown(const std::string& place, const std::string& error, const Config& config) {
  constexpr std::chrono::seconds kLongestBackOff(15);
  const std::scoped_lock lock(mutex_);
  Outage& outage = down_[place];
  outage.error = error;
  outage.next_try = Now() + config.BackOff(++outage.failures, kLongestBackOff);
  if (outage.failures == 1)
    alerts_.Raise("failure", place + " cannot be used", {{"place", place}, {"error", error}});
}

void Outages::NoteUp(const std::string& place) {
  const std::scoped_lock lock(mutex_);
  if (down_.erase(place) > 0) alerts_.Raise("recovered", place + " is back", {{"place", place}});
}

void Outages::Reset(const Config& config) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(down_, [&](const auto& each) { return config.FindQueue(each.first) == nullptr; });
  for (auto& [place, outage] : down_) outage.next_try = {};
}

std::string Outages::ErrorOf(const std::string& place) const {
  const std::scoped_lock lock(mutex_);
  const auto found = down_.find(place);
  return found == down_.end() ? "" : found->second.error;
}

bool Outages::Admits(const std::string& place, bool is_idle) const {
  const std::scoped_lock lock(mutex_);
  const auto found = down_.find(place);
  return found == down_.end() || (is_idle && Now() >= found->second.next_try);
}

}  // namespace caravan::service
