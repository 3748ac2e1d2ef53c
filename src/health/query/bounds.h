#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace caravan::health::query {

/// What a user's query may do.
struct Bounds {
  std::chrono::microseconds timeout = std::chrono::minutes(1);  // For each statement; zero is none.
  std::vector<std::string> allowed_functions;  // Even if a rollback may not undo their effects.
};

}  // namespace caravan::health::query
