// SELECT … FROM a WHERE a.x > (SELECT 2 * avg(b.x) FROM b WHERE b.k = a.k AND b.y > 0)
//
// becomes
//
// SELECT … FROM a LEFT JOIN (SELECT b.k AS key, avg(b.x) AS value FROM b WHERE b.y > 0
//                            GROUP BY b.k) AS grouped ON grouped.key = a.k
// WHERE a.x > (2 * grouped.value)
//
// Only the aggregates move. A row with no group gets what they give for no rows, NULL or a count of
// 0, and the expression round them is still evaluated just where it was.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/names.h"
#include "health/advise/rewrite/harmless.h"
#include "health/advise/rewrite/rewrite.h"
#include "health/advise/rewrite/safety.h"

namespace caravan::health::rewrite {
namespace {

constexpr size_t kMostRewrites = 32;

bool IsCount(const Tree& node) {
  return node["function_name"] == "count" || node["function_name"] == "count_star";
}

/// Those that give NULL for no rows, whatever the order of the rows.
bool IsMovableAggregate(const Tree& node) {
  const Token name{.text = node["function_name"].text};
  return node["class"] == "FUNCTION" &&
         (IsCount(node) || name.IsAnyOf({"sum", "avg", "min", "max", "stddev", "stddev_samp",
                                         "stddev_pop", "variance", "var_samp", "var_pop",
                                         "bool_and", "bool_or", "every", "bit_and", "bit_or"}));
}

template <typename Texts>
std::string Joined(const Texts& texts, std::string_view separator) {
  return fmt::to_string(fmt::join(texts, separator));
}

/// The rewrite of one subquery, in the select list or the WHERE clause of the `outer` block.
class Decorrelation {
 public:
  Decorrelation(query::Session& session, const Syntax& syntax, const Functions& functions,
                const Block& outer, const Tree& subquery)
      : session_(session),
        syntax_(syntax),
        functions_(functions),
        outer_(outer),
        subquery_(subquery),
        whole_{syntax.TokenOf(subquery), syntax.After(syntax.TokenOf(subquery))},
        outside_(session, syntax, outer) {}

  bool IsCorrelated() {
    return syntax_[whole_.begin].Is("(") && !outside_.Describe("SELECT " + syntax_.Text(whole_));
  }

  std::string Rewrite() {
    functions_.RequireRepeatable();
    const Block inner = LocateInner();
    Scope inside(session_, syntax_, inner);
    if (!inside.Select("1")) throw Doubt{"its FROM clause refers to the outer query"};
    RequireHarmless((*inner.node)["from_table"], syntax_, &inside);
    RequireHarmlessSources(session_, syntax_, inner);
    name_ = syntax_.FreshName("grouped", names_);
    for (const Piece conjunct : syntax_.Conjuncts({&(*inner.node)["where_clause"], inner.where})) {
      Sort(conjunct, inside);
    }
    edits_.push_back({whole_, MoveAggregates(inner, inside)});
    if (keys_.empty()) throw Doubt{"it is not correlated by an equality"};

    const std::string grouped = fmt::format(
        "SELECT {}\n  FROM {}{}\n  GROUP BY {}", Joined(columns_, ", "), syntax_.Text(inner.from),
        Clause("\n  WHERE {}", Joined(filters_, "\n    AND ")), Joined(keys_, ", "));
    if (!inside.Describe(grouped)) {
      throw Doubt{"an aggregate refers to the outer query, or the key cannot be grouped"};
    }
    Attach(fmt::format("\nLEFT JOIN (\n  {}\n) AS {} ON {}", grouped, name_, Joined(on_, " AND ")));
    KeepColumns();
    std::string sql = syntax_.Edited(edits_);
    RequireSameColumns(session_, syntax_.sql(), sql);
    return sql;
  }

  [[nodiscard]] std::string summary() const {
    return fmt::format("The subquery is computed once for each {}, and joined as {}.",
                       Joined(keys_, ", "), name_);
  }

 private:
  [[nodiscard]] Block LocateInner() const {
    const Tree& select = subquery_["subquery"]["node"];
    const Doubt not_plain{"it has more than SELECT, FROM and WHERE, such as LIMIT or GROUP BY"};
    if (select["type"] != "SELECT_NODE" || !select["modifiers"].empty() ||
        select["select_list"].children.size() != 1) {
      throw Doubt(not_plain);
    }
    if (select["where_clause"].empty() || select["from_table"]["type"] == "EMPTY") {
      throw Doubt{"it is not correlated by an equality in its WHERE clause"};
    }
    Block inner = syntax_.Locate(select);
    const size_t depth = inner.list.begin - 1 - whole_.begin;
    if (inner.with != outer_.with || inner.end() + depth != whole_.end) throw Doubt(not_plain);
    functions_.RequireBuiltIn(whole_);
    // Alone, such a name would be a whole row; in the original it may be an outer column.
    for (const Tree* source : Sources(select["from_table"])) {
      const bool is_named = select.Any([&](const Tree& node) {
        return node["column_names"].children.size() == 1 &&
               ToLower(node["column_names"].first().text) == ToLower(AliasOf(*source));
      });
      if (is_named) throw Doubt{"a column has the name of one of its tables"};
    }
    return inner;
  }

  /// Whether an expression has columns, and only the outer query's.
  bool IsOuter(Piece expression, Scope& inside) {
    const std::vector<const Tree*> columns = FindAll(*expression.node, "COLUMN_REF");
    const auto is_inner = [&](const Tree* column) {
      return inside.Select(syntax_.Text(syntax_.NameAt(*column))).has_value();
    };
    if (columns.empty() || Contains(*expression.node, "SUBQUERY") ||
        std::ranges::any_of(columns, is_inner) || !outside_.Select(syntax_.Text(expression.span))) {
      return false;
    }
    RequireHarmless(*expression.node, syntax_, &outside_);
    outer_parts_.push_back(syntax_.Text(expression.span));
    return true;
  }

  [[nodiscard]] std::string Operand(Piece piece) const {
    const bool is_column = (*piece.node)["class"] == "COLUMN_REF";
    return is_column ? syntax_.Text(piece.span) : '(' + syntax_.Text(piece.span) + ')';
  }

  [[nodiscard]] std::string Condition(Piece piece) const {
    return (*piece.node)["type"] == "CONJUNCTION_OR" ? Operand(piece) : syntax_.Text(piece.span);
  }

  /// A condition filters the subquery's rows, or is a key, or decides only whether there are any.
  void Sort(Piece conjunct, Scope& inside) {
    if (inside.Select(syntax_.Text(conjunct.span))) {
      RequireHarmless(*conjunct.node, syntax_, &inside);
      filters_.push_back(Condition(conjunct));
    } else if (IsOuter(conjunct, inside)) {
      on_.push_back(Condition(conjunct));
    } else if (const auto sides = syntax_.Sides(conjunct);
               !sides || !(TakeKey(sides->first, sides->second, inside) ||
                           TakeKey(sides->second, sides->first, inside))) {
      throw Doubt{fmt::format("{} is not an equality of an inner value and an outer one",
                              Excerpt(syntax_.Text(conjunct.span)))};
    }
  }

  bool TakeKey(Piece inner, Piece outer, Scope& inside) {
    const std::optional<Fields> field = inside.Select(syntax_.Text(inner.span));
    if (!field || !IsOuter(outer, inside)) return false;
    RequireHarmless(*inner.node, syntax_, &inside);
    RequireGroupable(session_, field->front().type_oid,
                     outside_.Select(syntax_.Text(outer.span))->front().type_oid);
    const std::string key = syntax_.FreshName("key", names_);
    keys_.push_back(Operand(inner));
    columns_.push_back(fmt::format("{} AS {}", keys_.back(), key));
    on_.push_back(fmt::format("{}.{} = {}", name_, key, Operand(outer)));
    return true;
  }

  /// Returns what takes the subquery's place.
  std::string MoveAggregates(const Block& inner, Scope& inside) {
    const Piece item = syntax_.Items(inner).front();
    std::vector<Edit> moves;
    item.node->Walk([&](const Tree& node) {
      if (node["class"] == "WINDOW" || node["class"] == "SUBQUERY" || node["class"] == "COLLATE") {
        throw Doubt{"its value has a window, a subquery or a collation"};
      }
      if (!IsMovableAggregate(node)) return true;
      for (const char* part : {"children", "filter", "order_bys"}) {
        RequireHarmless(node[part], syntax_, &inside);
      }
      const Span call = syntax_.CallAt(node);
      const std::string value = syntax_.FreshName("value", names_);
      columns_.push_back(fmt::format("{} AS {}", syntax_.Text(call), value));
      const std::string column = name_ + '.' + value;
      moves.push_back({call, IsCount(node) ? fmt::format("coalesce({}, 0)", column) : column});
      return false;
    });
    std::ranges::sort(moves, {}, [](const Edit& move) { return move.span.begin; });
    bool has_others = moves.empty();
    size_t rest = item.span.begin;
    for (const Edit& move : moves) {
      has_others |=
          functions_.ChangesRowCount({std::exchange(rest, move.span.end), move.span.begin});
    }
    if (has_others || functions_.ChangesRowCount({rest, item.span.end})) {
      throw Doubt{"its value is not made of count, sum, avg, min, max or the like"};
    }
    const std::string value = syntax_.Edited(item.span, moves);
    const bool is_bare = IsMovableAggregate(*item.node) && !syntax_[whole_.end].IsAnyOf({".", "["});
    return is_bare ? value : '(' + value + ')';
  }

  /// JOIN binds tighter than a comma, so it must follow the item that has the outer columns.
  void Attach(const std::string& join) {
    const std::vector<Span> items = syntax_.Split(outer_.from);
    const std::string parts = Joined(outer_parts_, ", ");
    const std::optional<Fields> meant = outside_.Select(parts);
    for (const Span item : items) {
      const auto fields = outside_.Describe("SELECT " + parts + " FROM " + syntax_.Text(item));
      if (!fields || !meant || !AreSame(*fields, *meant)) continue;
      edits_.push_back({{item.end, item.end}, join});
      return;
    }
    std::vector<std::string> crossed;
    for (const Span item : items) {
      bool is_join = false;
      for (size_t i = item.begin; i < item.end; i = syntax_.After(i))
        is_join |= syntax_[i].Is("join");
      crossed.push_back(is_join ? '(' + syntax_.Text(item) + ')' : syntax_.Text(item));
    }
    edits_.push_back({outer_.from, Joined(crossed, "\nCROSS JOIN ") + join});
  }

  /// A star must not take in the new columns, and a column named by the subquery keeps that name.
  void KeepColumns() {
    for (const auto& [node, span] : syntax_.Items(outer_)) {
      if ((*node)["class"] == "STAR" && (*node)["relation_name"].empty()) {
        edits_.push_back({span, outside_.ExpandStar(syntax_, outer_)});
      }
      if (span.begin > whole_.begin || span.end < whole_.end || !(*node)["alias"].empty()) continue;
      const std::optional<Fields> field = outside_.Select(syntax_.Text(span));
      if (!field) throw Doubt{"the name of its column is not known; give it one with AS"};
      edits_.push_back({{span.end, span.end}, " AS " + SqlName(session_, field->front().name)});
    }
  }

  query::Session& session_;
  const Syntax& syntax_;
  const Functions& functions_;
  const Block& outer_;
  const Tree& subquery_;
  Span whole_;  // With its parentheses.
  Scope outside_;

  std::set<std::string> names_;
  std::string name_;  // Of the grouped table, which has these parts:
  std::vector<std::string> columns_;
  std::vector<std::string> filters_;
  std::vector<std::string> keys_;
  std::vector<std::string> on_;
  std::vector<std::string> outer_parts_;  // What `on_` takes from the outer query.
  std::vector<Edit> edits_;
};

std::vector<const Tree*> ScalarSubqueries(const Tree& select) {
  std::vector<const Tree*> found;
  for (const char* part : {"select_list", "where_clause"}) {
    for (const Tree* subquery : FindAll(select[part], "SUBQUERY")) {
      if ((*subquery)["subquery_type"] == "SCALAR") found.push_back(subquery);
    }
  }
  return found;
}

/// Rewrites the first subquery that can be. If none can, returns false and leaves the reasons.
bool RewriteOne(Rewritten& result, query::Session& session, const std::stop_token& stop) {
  const Syntax syntax(result.sql, stop);
  std::optional<Functions> functions;
  for (const Tree* select : syntax.Selects()) {
    std::optional<Block> outer;
    for (const Tree* subquery : ScalarSubqueries(*select)) {
      try {
        if (!outer) outer = syntax.Locate(*select);
        if (!functions) functions.emplace(session, syntax);
        Decorrelation decorrelation(session, syntax, *functions, *outer, *subquery);
        if (!decorrelation.IsCorrelated()) continue;
        result.sql = decorrelation.Rewrite();
        result.changes.push_back(decorrelation.summary());
        result.doubts.clear();
        return true;
      } catch (const Doubt& doubt) {
        result.doubts.push_back(doubt.reason);
      }
    }
  }
  return false;
}

}  // namespace

Rewritten Decorrelate(const std::string& sql, query::Session& session,
                      const std::stop_token& stop) {
  Rewritten result{.sql = sql};
  try {
    while (result.changes.size() < kMostRewrites && RewriteOne(result, session, stop)) continue;
  } catch (const Doubt& doubt) {
    result.doubts.push_back(doubt.reason);
  }
  return result;
}

}  // namespace caravan::health::rewrite
