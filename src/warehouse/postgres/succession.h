#pragma once

// What a table that is made anew takes over from the one that it replaces.

#include <string>
#include <vector>

#include "warehouse/postgres/applying.h"

namespace caravan::postgres {

/// Gives `rows` the distribution and storage of `old`, unless the source has changed its own.
void InheritPlacement(const warehouse::Update& update, const Table& old, Table& rows);

/// Adds the columns that only `old` has to `hidden`, with the values of the rows that stay.
void InheritColumns(ApplyingSession& session, const warehouse::Update& update, const Table& old,
                    const TableName& hidden);

/// Makes on `hidden` the grants that `old` did not get from the source.
void InheritGrants(ApplyingSession& session, const warehouse::Update& update, const Table& old,
                   const TableName& hidden);

}  // namespace caravan::postgres
