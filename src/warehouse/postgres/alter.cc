#include "warehouse/postgres/alter.h"

#include "warehouse/postgres/dependents.h"

namespace caravan::postgres {

void PrepareTypes(Postgres&, pg::Connection&, std::span<const Table>) {}
Alterer::Alterer(Postgres& warehouse, pg::Connection& session,
                 const warehouse::LoadOptions& options, bool drops_columns)
    : warehouse_(warehouse), session_(session), options_(options), drops_columns_(drops_columns) {}
void Alterer::Reshape(const TableName&, const Table&, const Table&) {}
void Alterer::Conform(const TableName&, const Table&, const Table&) {}
void Alterer::Rename(const TableName&, const TableName&) { throw Error("not built yet"); }
bool CanAlter(const Table&, const Table&) { return true; }
Dependents::Dependents(Postgres& warehouse, pg::Connection& session, std::span<const TableName>)
    : warehouse_(warehouse), session_(session) {}
void Dependents::Restore() {}

}  // namespace caravan::postgres
