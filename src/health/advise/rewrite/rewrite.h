#pragma once

// Rewrites that keep a query's meaning. Wherever that is in doubt, there is none, and a reason.

#include <stop_token>
#include <string>
#include <vector>

#include "health/query/catalog.h"
#include "health/query/session.h"

namespace caravan::health::rewrite {

struct Rewritten {
  std::string sql;  // As it was, if nothing was changed.
  std::vector<std::string> changes;
  std::vector<std::string> doubts;  // Why others were not made.
};

/// A table's column, on one side of an equality between two tables.
struct Key {
  const query::Relation* table = nullptr;
  std::string column;
};

/// Turns each aggregate subquery that is correlated by equality into a GROUP BY and a join.
Rewritten Decorrelate(const std::string& sql, query::Session& session, const std::stop_token& stop);

/// Keeps the rows in which a key is NULL out of its join.
Rewritten SplitNulls(const std::string& sql, const Key& key, query::Session& session,
                     query::Catalog& catalog, const std::stop_token& stop);

/// The pairs of columns by which a query joins tables, as far as its text shows them.
std::vector<std::pair<Key, Key>> JoinKeys(const std::string& sql, query::Catalog& catalog,
                                          const std::stop_token& stop);

}  // namespace caravan::health::rewrite
