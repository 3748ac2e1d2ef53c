#pragma once

// How findings speak of a session.

#include <string>

#include "health/observe/activity.h"

namespace caravan::health::doctor {

/// Its query, with no literals.
std::string QueryOf(const Session& session);
/// Who it is and what it runs, as a sentence.
std::string Describe(const Session& session);
/// Cancels its query, or ends it if it is idle in a transaction. Does nothing once it has moved on.
/// For a session of the server's or of Caravan's, it is advice in words.
std::string HowToEnd(const Session& session);

}  // namespace caravan::health::doctor
