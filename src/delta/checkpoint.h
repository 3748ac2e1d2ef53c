#pragma once

#include <memory>
#include <string>

#include "delta/state.h"

namespace caravan::delta {

/// A classic checkpoint, in one Parquet file.
std::string EncodeCheckpoint(const State& state);
/// How many rows that has.
int64_t CountActions(const State& state);

/// Without its version. Throws Damage, which names `place`.
State DecodeCheckpoint(std::string bytes, const std::string& place);

}  // namespace caravan::delta
