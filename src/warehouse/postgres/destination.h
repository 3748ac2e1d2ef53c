#pragma once

#include <memory>

#include "warehouse/postgres/delegate.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {

/// Loads any number of tables and publishes them in one transaction. New tables are built under
/// hidden names by many sessions; existing ones are changed by the publishing session alone.
std::unique_ptr<Destination> OpenDestination(Postgres& warehouse,
                                             const warehouse::LoadOptions& options,
                                             Delegate* delegate = nullptr);

}  // namespace caravan::postgres
