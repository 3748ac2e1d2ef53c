#pragma once

#include <string>
#include <vector>

#include "replicate/postgres/survey.h"

namespace caravan::replicate::wal {

/// The statements that make Caravan's own publication, and have it list just the tables that can
/// be captured. None for someone else's.
std::vector<std::string> PlanPublication(const Survey& survey);

/// Runs them, and gives up on those that would wait for a lock. Returns whether any took effect.
bool AdjustPublication(pg::Connection& session, const Survey& survey);

}  // namespace caravan::replicate::wal
