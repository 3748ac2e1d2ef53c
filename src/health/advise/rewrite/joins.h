#pragma once

#include <vector>

#include "health/advise/rewrite/rewrite.h"
#include "health/advise/rewrite/syntax.h"

namespace caravan::health::rewrite {

/// `a.x = b.y`, which must hold for two rows to be joined.
struct Equality {
  struct Side {
    Key key;                       // Its table is null for a subquery or a WITH query.
    const Tree* source = nullptr;  // In the FROM clause.
    const Tree* column = nullptr;  // Null with USING.
  };

  Side left;
  Side right;
  const Tree* join = nullptr;  // Null if it is in the WHERE clause.
  const Tree* node = nullptr;  // Null with USING.
};

/// Those between two sources of one SELECT.
std::vector<Equality> Equalities(const Syntax& syntax, const Tree& select, query::Catalog& catalog);

}  // namespace caravan::health::rewrite
