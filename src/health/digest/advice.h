#pragma once

#include <vector>

#include "health/digest/digest.h"

namespace caravan::health::digest {

/// What to try, judging by a shape's text and its cost alone. Never empty.
std::vector<Advice> Advise(const Shape& shape);

}  // namespace caravan::health::digest
