#pragma once

#include <stop_token>

#include "service/state/state_file.h"

namespace caravan::service {

/// Deletes what was finished longer ago than the configuration's `history`, a little at a time.
void Prune(StateFile& state, const std::stop_token& stop);

}  // namespace caravan::service
