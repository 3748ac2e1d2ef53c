#pragma once

#include <optional>
#include <string>
#include <vector>

#include "changes/fold.h"

namespace caravan::changes {

/// The set that turns `before` into `after`, which has the same columns and about `rows` rows; or
/// nullopt if more than a fifth of them have changed. Reads each side at most twice, in bounded
/// memory. A Contradiction, here or when the set is read, means that `key` is not unique.
std::optional<Step> Difference(const Reopen& before, const Reopen& after, int64_t rows,
                               const std::vector<std::string>& key, Job& job);

}  // namespace caravan::changes
