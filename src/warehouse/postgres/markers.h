#pragma once

// The tables of a target's schema `caravan`.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "warehouse/replica.h"

namespace caravan::postgres {

/// Advisory locks that appliers share.
enum class Turn : std::uint8_t {
  kSetup,  // Held while types, schemas or views are made.
  kGate,   // Shared from the last look at the controls until the commit; exclusive to change them.
};
std::string TurnSql(std::string_view function, Turn turn);
/// Until the transaction ends, no other applier works on tables of those names.
std::string ClaimSql(std::span<const TableName> names);

/// Whether the schema is there. Throws if it is of a newer format.
bool HasMarkers(pg::Connection& session);
/// Call it with Turn::kSetup.
void InstallMarkers(pg::Connection& session, bool with_watch);

std::vector<warehouse::Marker> ReadAllMarkers(pg::Connection& session);
std::vector<warehouse::Marker> ReadMarkers(pg::Connection& session,
                                           std::span<const TableName> names);
/// Greenplum locks all markers for this, so it comes last in its transaction.
void ReplaceMarkers(pg::Connection& session, std::span<const TableName> old,
                    std::span<const warehouse::Marker> markers);
/// For any other write to the tables. Does nothing if the role may not.
void ClearMarkers(pg::Connection& session, std::span<const TableName> names);

warehouse::Controls ReadControls(pg::Connection& session, const std::string& store);
/// `store` is empty for "promoted".
void SetControl(pg::Connection& session, std::string_view control, const std::string& store,
                bool on);

}  // namespace caravan::postgres
