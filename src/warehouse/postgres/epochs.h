#pragma once

// The table `caravan.epochs`: the last epoch that each stream has published in each table.

#include "pg/connection.h"
#include "warehouse/shared_load.h"

namespace caravan::postgres {

/// Makes the table if need be. Call it outside a transaction.
void InstallEpochs(pg::Connection& session);

/// Until the transaction ends, no other run of the stream gets past this. False if the table has
/// had the epoch.
bool ClaimEpoch(pg::Connection& session, const warehouse::Epoch& epoch, const TableName& table);

/// Greenplum locks all epochs for this, so it comes last in its transaction.
void RecordEpoch(pg::Connection& session, const warehouse::Epoch& epoch, const TableName& table);

}  // namespace caravan::postgres
