#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "health/advise/rewrite/syntax.h"
#include "health/query/session.h"

namespace caravan::health::rewrite {

using Fields = std::vector<pg::Result::Field>;

bool AreSame(const Fields& a, const Fields& b);

/// What names mean at one place in a query, by the server's own rules: it is asked to describe
/// small queries there, which it neither plans nor runs.
class Scope {
 public:
  /// Among the tables of a block's FROM clause, and no others.
  Scope(query::Session& session, const Syntax& syntax, const Block& block)
      : session_(session), with_(block.with), from_(syntax.Text(block.from)) {}

  /// The columns of a whole query; nullopt if the server refuses it.
  std::optional<Fields> Describe(const std::string& query);
  /// The same for `SELECT list FROM` the tables.
  std::optional<Fields> Select(const std::string& list) {
    return Describe("SELECT " + list + " FROM " + from_);
  }

  /// `*` as `a.*, b.*`, which more tables in the FROM clause leave as it is. Throws Doubt if USING
  /// has merged columns.
  std::string ExpandStar(const Syntax& syntax, const Block& block);

 private:
  query::Session& session_;
  std::vector<std::string> with_;
  std::string from_;
  std::map<std::string, std::optional<Fields>> known_;
};

/// The tables, subqueries and functions that a FROM clause joins, in order.
std::vector<const Tree*> Sources(const Tree& from);
/// What a query calls one of them.
std::string AliasOf(const Tree& source);

/// In quotes only if it needs them.
std::string SqlName(query::Session& session, const std::string& name);

}  // namespace caravan::health::rewrite
