#pragma once

#include <map>
#include <span>
#include <string>

#include "warehouse/postgres/catalog.h"

namespace caravan::greenplum {

/// For Dialect::read_proofs. Only append-optimized relations have one, and only for a role that
/// may read their counters. They must have been locked before the session's snapshot was taken.
std::map<uint32_t, std::string> ReadProofs(pg::Connection& session,
                                           std::span<const postgres::Draft> drafts);

/// The same, but a VACUUM leaves them as they are.
std::map<uint32_t, std::string> ReadModcounts(pg::Connection& session,
                                              std::span<const uint32_t> relations);

}  // namespace caravan::greenplum
