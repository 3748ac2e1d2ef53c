#pragma once

#include <string>
#include <vector>

#include "core/job.h"

namespace caravan::service {

struct Trial {
  std::string name;
  std::string found;  // For people, and never with a secret.
  std::string error;
};

/// Reads the configuration, which throws if it is not sound, and then tries the state file, the
/// certificate and each place. It changes nothing, and the service may be running.
std::vector<Trial> TryConfig(const std::string& path, Job& job);

}  // namespace caravan::service
