#pragma once

// Finds the DDL that a snapshot's locks do not keep out, and that would give it the wrong rows.

#include <functional>
#include <span>

#include "warehouse/postgres/scan.h"

namespace caravan::postgres {

/// Whether the names of `relations`, which `leader` has locked, are still theirs. A lock that had
/// to wait goes to whichever table has the name by then.
bool AreAsListed(pg::Connection& leader, std::span<const Relation> relations);

/// Whether `leader` has locked a relation that was made, emptied or rewritten after its snapshot.
/// That can befall those that LOCK TABLE does not take: the tables of a view or a subquery.
bool HasLockedTooLate(pg::Connection& leader);

/// Throws Unreadable if a part's name now leads `session` to another relation than it did. No lock
/// keeps two schemas from trading names.
void RequireSameRelations(pg::Connection& session, std::span<const Scan::Part> parts);

/// Calls `attempt` until it has taken a snapshot that nothing interfered with, and returns true.
void RetryUntilUndisturbed(const std::function<bool()>& attempt);

}  // namespace caravan::postgres
