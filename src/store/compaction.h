#pragma once

// Work that makes history shorter or smaller, with no database.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/author.h"

namespace caravan::store {

inline constexpr int64_t kDefaultMaxChain = 100;

/// Gives each of `heads` with more than `max_chain` links a new base, and returns those.
std::vector<Head> RebaseLongChains(Store& store, std::span<const Head> heads, int64_t max_chain,
                                   Job& job);

/// What turns the table at `head` into the rows of `fresh`, which have the same columns and the
/// unique `key`. No files if they are equal; nullopt if it would not be much smaller than they are.
std::optional<Changes> FindChanges(const Store& store, Author& author, const Head& head,
                                   const std::vector<File>& fresh,
                                   const std::vector<std::string>& key, Job& job);

}  // namespace caravan::store
