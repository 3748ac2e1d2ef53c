#pragma once

#include <cstdint>

#include "core/change_set.h"
#include "core/table.h"
#include "pg/connection.h"

namespace caravan::postgres {

/// Applies the change set whose `rows` are in `staging` to `target`, with a few set-based
/// statements. The caller has begun a transaction and locked `target` against other writers.
/// Throws, naming the key, if one comes twice or matches several rows.
void Apply(pg::Connection& session, const ChangeSet& changes,
           const std::vector<std::string>& columns, const TableName& staging, int64_t rows,
           const Table& target);

/// Adds `columns` of the staged rows that meet `condition`, in which they are called s.
/// Returns how many there were.
int64_t InsertStaged(pg::Connection& session, const std::vector<std::string>& columns,
                     const TableName& staging, const Table& target,
                     const std::string& condition = "true");

void RequireAllRows(const Table& target, int64_t written, int64_t staged);

}  // namespace caravan::postgres
