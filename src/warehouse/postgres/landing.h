#pragma once

#include "warehouse/postgres/applying.h"

namespace caravan::postgres {

/// Adds a diff's rows to the target's own diff table, which is made like `main` if it is missing.
/// If it `may_have_them` already, those of the same value are deleted first.
void Land(ApplyingSession& session, const warehouse::Landing& landing, const TableName& main,
          bool may_have_them);

}  // namespace caravan::postgres
