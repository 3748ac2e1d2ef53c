#pragma once

#include <memory>
#include <string>

#include "follow/database.h"

namespace caravan::replicate {

/// The database that a stream's first rows were read from, as its target. It takes over each table
/// that still has just those rows, and is otherwise as careful as any target. Does not connect yet.
std::unique_ptr<follow::Target> OpenBaseAsTarget(const std::string& url,
                                                 follow::DatabaseOptions options, Job& job);

}  // namespace caravan::replicate
