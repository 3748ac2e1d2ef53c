#pragma once

#include <stop_token>
#include <string>

#include "core/names.h"

namespace caravan::service {

/// Whether a session of Caravan's that is at work on the table waits for a lock. False if there is
/// no telling.
bool WaitsForLock(const std::string& url, const TableName& table, const std::stop_token& stop);

}  // namespace caravan::service
