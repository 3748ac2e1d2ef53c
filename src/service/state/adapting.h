#pragma once

#include <string>

#include "service/state/state_file.h"

namespace caravan::service {

/// The same for two URLs only if they lead to one place, as far as their text shows. No secret.
std::string AddressOf(const std::string& url);

/// Whether any mirror takes the table into that store.
bool IsMirrored(const Config& config, const std::string& store, const TableName& table);
inline constexpr const char* kNotMirrored = "its mirror is no longer in the configuration";

/// Fits the state to a configuration that may be new. Open events wait for the targets that there
/// are now, jobs move out of the queues that are gone, and an edit to a queue's numbers overrules
/// what the API had set.
void AdaptToConfig(const Books& books);

}  // namespace caravan::service
