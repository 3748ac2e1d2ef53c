#pragma once

#include <string>
#include <vector>

#include "health/guard/meter.h"

namespace caravan::health::guard {

struct Breach {
  const Rule* rule = nullptr;
  const Session* session = nullptr;
  std::string reason;
};

/// Who breaks which rule, with the harshest actions first. `suspects` has the oldest query first.
std::vector<Breach> Judge(const std::vector<Rule>& rules, const std::vector<Suspect>& suspects);

}  // namespace caravan::health::guard
