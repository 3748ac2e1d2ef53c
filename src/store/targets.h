#pragma once

#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::store {

/// A target that follows the store, and so holds back its expiry.
struct Registration {
  std::string target;  // For people, and what `expire --forget` takes; never with a secret.
  Version needs = 0;   // It has all that it follows up to this version.
  Time seen;
  std::string report;  // JSON, for `status`.
};

/// Takes the place of the target's earlier one.
void Register(const Store& store, const Registration& registration);
std::vector<Registration> ListTargets(const Store& store);
/// False if it was not registered.
bool Forget(const Store& store, const std::string& target);

}  // namespace caravan::store
