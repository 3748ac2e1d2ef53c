#pragma once

// DuckDB's parser, which descends from PostgreSQL's, says what a statement is made of. Its tree is
// never printed, since that would be in DuckDB's dialect: `~` would become a full match, and
// numeric DECIMAL(18,3). A rewrite edits the user's own text instead. The tree tells only where a
// node starts, so ends are found among the tokens, and each piece is parsed again to confirm them.

#include <algorithm>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "health/query/lexer.h"
#include "health/query/tree.h"

namespace caravan::health::rewrite {

using query::Token;
using query::Tree;

/// Why a rewrite is not offered. It is thrown, and is no failure.
struct Doubt {
  std::string reason;
};

/// Some tokens.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  [[nodiscard]] bool empty() const { return begin >= end; }
};

/// Replaces a span. An empty one is the place right after the token before it.
struct Edit {
  Span span;
  std::string text;
};

/// A node with its tokens.
struct Piece {
  const Tree* node = nullptr;
  Span span;
};

/// One SELECT, as far as the end of its WHERE clause.
struct Block {
  const Tree* node = nullptr;
  // Without their keywords.
  Span list;
  Span from;
  Span where;
  std::vector<std::string> with;  // The WITH clauses that it can see, the outermost first.

  [[nodiscard]] size_t end() const { return where.empty() ? from.end : where.end; }
};

/// A query, parsed. Whatever here is not sure of its answer throws Doubt.
class Syntax {
 public:
  Syntax(std::string sql, std::stop_token stop);
  Syntax(const Syntax&) = delete;
  Syntax& operator=(const Syntax&) = delete;

  [[nodiscard]] const std::string& sql() const { return sql_; }
  [[nodiscard]] const Tree& root() const { return tree_; }
  [[nodiscard]] size_t size() const { return tokens_.size(); }
  /// Past the end, a token that is nothing.
  const Token& operator[](size_t index) const;
  [[nodiscard]] std::string Text(Span span) const;
  /// The text of `span`, with edits that lie inside it and do not overlap.
  [[nodiscard]] std::string Edited(Span span, std::vector<Edit> edits) const;
  [[nodiscard]] std::string Edited(std::vector<Edit> edits) const;

  /// The SELECTs with a FROM clause that are not inside an expression.
  [[nodiscard]] std::vector<const Tree*> Selects() const;
  [[nodiscard]] Block Locate(const Tree& select) const;
  /// The token at which a node stands: a call's name, an operator, a subquery's parenthesis.
  [[nodiscard]] size_t TokenOf(const Tree& node) const;
  /// A name with its qualifiers.
  [[nodiscard]] Span NameAt(const Tree& node) const;
  /// A call, with its FILTER.
  [[nodiscard]] Span CallAt(const Tree& node) const;
  /// The condition after a join's ON.
  [[nodiscard]] Piece ConditionOf(const Tree& join) const;
  /// The items of a select list.
  [[nodiscard]] std::vector<Piece> Items(const Block& block) const;
  /// The parts that AND joins, each without parentheses round it.
  [[nodiscard]] std::vector<Piece> Conjuncts(Piece condition) const;
  /// The two sides of `a = b`; nullopt for any other condition.
  [[nodiscard]] std::optional<std::pair<Piece, Piece>> Sides(Piece condition) const;
  /// At the commas outside parentheses.
  [[nodiscard]] std::vector<Span> Split(Span span) const;
  /// The index after a token, or after the whole group that it opens.
  [[nodiscard]] size_t After(size_t index) const { return std::max(index, partners_[index]) + 1; }

  /// A name that is neither in the statement nor among those `taken`, to which it is added.
  std::string FreshName(const std::string& stem, std::set<std::string>& taken) const;

 private:
  [[nodiscard]] Tree Parse(const std::string& sql) const;
  void Confirm(Piece expression) const;
  [[nodiscard]] size_t FirstTokenOf(const Tree& node) const;
  [[nodiscard]] size_t KeywordBefore(const Tree& node, std::string_view keyword) const;
  [[nodiscard]] size_t EndOfClause(size_t begin) const;
  [[nodiscard]] std::vector<std::string> WithClausesAt(size_t index) const;

  std::string sql_;
  std::stop_token stop_;
  std::vector<Token> tokens_;
  std::vector<size_t> partners_;  // Of each bracket; any other token is its own.
  std::set<std::string> names_;
  Tree tree_;
};

/// The nodes of one class in an expression, leaving out what is inside them or inside a subquery.
std::vector<const Tree*> FindAll(const Tree& expression, std::string_view node_class);
bool Contains(const Tree& tree, std::string_view node_class);

}  // namespace caravan::health::rewrite
