#pragma once

// What must hold before a rewrite means the same. Each Require…() throws Doubt if it may not.

#include <string>

#include "health/advise/rewrite/scope.h"
#include "health/query/reach.h"

namespace caravan::health::rewrite {

/// The functions and views that a statement uses.
class Functions {
 public:
  Functions(query::Session& session, const Syntax& syntax)
      : syntax_(syntax), reach_(session, syntax.sql()) {}

  /// A rewrite changes how often, and in what order, expressions are evaluated.
  void RequireRepeatable() const;
  /// The calls in `span` are the server's own functions, whose behaviour is known.
  void RequireBuiltIn(Span span) const;
  /// Whether `span` calls an aggregate, or a function that gives several rows.
  [[nodiscard]] bool ChangesRowCount(Span span) const;

 private:
  const Syntax& syntax_;
  query::Reach reach_;
};

/// A block's FROM and WHERE give the same rows each time: nothing there picks among ties.
void RequireDetermined(query::Session& session, const Syntax& syntax, const Block& block);

/// Values that `=` between the two types finds equal to one value all fall in one group.
void RequireGroupable(query::Session& session, uint32_t grouped_type, uint32_t other_type);

/// The server takes the rewritten query, and says that it gives the same columns.
void RequireSameColumns(query::Session& session, const std::string& original,
                        const std::string& rewritten);

}  // namespace caravan::health::rewrite
