#pragma once

// What must hold before a rewrite means the same. Each Require…() throws Doubt if it may not.

#include <set>
#include <string>

#include "health/advise/rewrite/scope.h"

namespace caravan::health::rewrite {

/// The functions that a statement calls, by name alone: what is true of any overload counts.
class Functions {
 public:
  Functions(query::Session& session, const Syntax& syntax);

  /// A rewrite changes how often, and in what order, expressions are evaluated.
  void RequireRepeatable() const;
  /// The calls in `span` are the server's own functions, whose behaviour is known.
  void RequireBuiltIn(Span span) const;
  /// Whether `span` calls an aggregate, or a function that gives several rows.
  [[nodiscard]] bool ChangesRowCount(Span span) const;

 private:
  const Syntax& syntax_;
  std::string volatile_call_;
  std::set<std::string> changes_row_count_;
  std::set<std::string> users_own_;
};

/// For an expression that a rewrite evaluates on rows which the original never reaches: it cannot
/// raise an error there, short of overflow. `scope` knows its columns.
void RequireHarmless(const Tree& expression, const Syntax& syntax, Scope& scope);

/// Values that `=` between the two types finds equal to one value all fall in one group.
void RequireGroupable(query::Session& session, uint32_t grouped_type, uint32_t other_type);

/// The server takes the rewritten query, and says that it gives the same columns.
void RequireSameColumns(query::Session& session, const std::string& original,
                        const std::string& rewritten);

}  // namespace caravan::health::rewrite
