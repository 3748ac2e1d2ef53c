#pragma once

#include <vector>

#include "copy/compare.h"
#include "copy/request.h"

namespace caravan::copy {

/// Compares each table of the first place with the one that a copy would have made of it in the
/// second. Of a set of tables, one that is in just one place is a difference.
std::vector<Comparison> Verify(Request request, Job& job);

}  // namespace caravan::copy
