#pragma once

// Spark's filters and aggregates as SQL, where the server would give just what Spark gives.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "spark/fields.h"
#include "warehouse/shared_read.h"

namespace caravan::spark {

struct Expression {
  /// `column`, `literal`, or Spark's name for a predicate or an aggregate: `<=>`, `IN`, `COUNT`.
  std::string op;
  /// A column's name, or a literal: a number, days or microseconds since 1970, or bytes in hex.
  std::string text;
  std::string type;  // A literal's.
  bool distinct = false;
  std::vector<Expression> args;
};

/// nullopt unless it is true, false and NULL for the same rows as in Spark.
std::optional<std::string> FilterSql(const Expression& filter, const Relation& relation);

/// Sets the columns and totals of `wanted`. False unless all of them are exact.
bool Aggregate(std::span<const Expression> groups, std::span<const Expression> aggregates,
               const Relation& relation, warehouse::Wanted& wanted);

/// Whether the server's own equality of the column is Spark's.
bool IsEqualAlike(const Column& column, const Relation& relation);

}  // namespace caravan::spark
