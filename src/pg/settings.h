#pragma once

#include "pg/connection.h"

namespace caravan::pg {

/// After a user's statement: pins again what a Connection has pinned, but for the time zone, in
/// which every codec reads any offset.
void PinSettingsAgain(Connection& session);

}  // namespace caravan::pg
