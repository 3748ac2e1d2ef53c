#pragma once

// Grouping evaluates a subquery for every key, and so on rows that the original never reaches.
// These throw Doubt unless that can raise no error, short of an integer sum or difference that
// overflows.

#include "health/advise/rewrite/scope.h"

namespace caravan::health::rewrite {

/// `scope` knows the types of its columns; without one, none is known.
void RequireHarmless(const Tree& expression, const Syntax& syntax, Scope* scope);

/// The same for the WITH queries and the views that a block reads.
void RequireHarmlessSources(query::Session& session, const Syntax& syntax, const Block& block);

}  // namespace caravan::health::rewrite
