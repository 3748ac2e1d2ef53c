#pragma once

// Which tables share a transaction.

#include <span>
#include <vector>

#include "follow/plan.h"

namespace caravan::follow {

/// Tables that go on together or not at all: a stream's, or those that trade names.
using Unit = std::vector<Plan*>;

/// Has every plan. `with_foreign_keys` also ties together the tables that those link.
std::vector<Unit> FindUnits(std::span<Plan> plans, const store::Store& store,
                            bool with_foreign_keys);

/// Gathers small units, which then share the cost of a transaction.
std::vector<std::vector<Unit>> GatherUnits(std::vector<Unit> units, bool lands_diffs);

}  // namespace caravan::follow
