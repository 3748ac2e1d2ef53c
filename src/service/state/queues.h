#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "service/state/state_file.h"

namespace caravan::service {

/// A queue of the configuration, with what the API has changed since.
struct LiveQueue : Queue {
  bool paused = false;
};

/// The most urgent first. Every limit is at least 1.
std::vector<LiveQueue> ReadQueues(const Books& books);
std::vector<QueueView> ListQueues(const Books& books);
/// Throws a Refusal.
void ChangeQueue(const Books& books, const std::string& name, const QueueChange& change);

}  // namespace caravan::service
