#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::store {

/// The latest `most` commits that have not expired, oldest first. If `tables` are named, just those
/// that concern them, cut down to their entries.
std::vector<Commit> ListCommits(const Store& store, const std::vector<std::string>& tables,
                                const std::vector<std::string>& excluded, size_t most);

}  // namespace caravan::store
