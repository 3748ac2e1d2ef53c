// A row whose key is NULL matches nothing, yet a cluster sends all such rows to one segment to find
// that out. Where the join drops them, `key IS NOT NULL` drops them before they move. Where a LEFT
// JOIN keeps them, they go round it:
//
// SELECT … FROM a LEFT JOIN b ON a.k = b.k WHERE a.k IS NOT NULL
// UNION ALL
// SELECT … FROM a LEFT JOIN b ON false WHERE a.k IS NULL
//
// The planner removes the second join, which is there so that b's columns keep their types.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "core/names.h"
#include "health/advise/rewrite/joins.h"
#include "health/advise/rewrite/safety.h"

namespace caravan::health::rewrite {
namespace {

bool Holds(const Tree& tree, const Tree* part) {
  return tree.Any([&](const Tree& node) { return &node == part; });
}

/// Whether the rows of `join` reach the end of the FROM clause with their left side as it was.
bool IsAlwaysKept(const Tree& from, const Tree* join) {
  if (&from == join) return true;
  if (from["join_type"] == "INNER" && Holds(from["right"], join)) {
    return IsAlwaysKept(from["right"], join);
  }
  return (from["join_type"] == "INNER" || from["join_type"] == "LEFT") &&
         Holds(from["left"], join) && IsAlwaysKept(from["left"], join);
}

class NullSplit {
 public:
  NullSplit(query::Session& session, const Syntax& syntax, const Tree& select,
            const Equality& equality, const Equality::Side& side)
      : session_(session),
        syntax_(syntax),
        select_(select),
        equality_(equality),
        side_(side),
        block_(syntax.Locate(select)),
        scope_(session, syntax, block_),
        functions_(session, syntax) {
    if (side.column == nullptr) throw Doubt{"the join has USING; write it with ON"};
    key_ = syntax.Text(syntax.NameAt(*side.column));
  }

  void ApplyTo(Rewritten& result) {
    functions_.RequireRepeatable();
    const std::optional<Fields> key = scope_.Select(key_);
    if (!key) throw Doubt{"its key's name is ambiguous outside the join; qualify it"};
    RequireGroupable(session_, key->front().type_oid, key->front().type_oid);

    const std::string type = equality_.join != nullptr ? (*equality_.join)["join_type"].text : "";
    const bool is_left =
        equality_.join != nullptr && Holds((*equality_.join)["left"], side_.source);
    const bool is_kept = type == "FULL" || type == "OUTER" || type == (is_left ? "LEFT" : "RIGHT");
    if (is_kept && (type != "LEFT" || !IsAlwaysKept(select_["from_table"], equality_.join))) {
      throw Doubt{"it is part of a RIGHT or FULL join, or on the right of a LEFT one"};
    }
    const std::string sql = is_kept ? GoRound() : Drop();
    RequireSameColumns(session_, syntax_.sql(), sql);
    result.sql = sql;
    result.changes.push_back(
        is_kept ? fmt::format("Rows in which {} is NULL go round the join.", key_)
                : fmt::format("Rows in which {} is NULL are dropped before the join.", key_));
  }

 private:
  [[nodiscard]] std::string Drop() const {
    const Piece condition = equality_.join != nullptr
                                ? syntax_.ConditionOf(*equality_.join)
                                : Piece{&select_["where_clause"], block_.where};
    const size_t end = condition.span.end;
    return syntax_.Edited({{{end, end}, fmt::format(" AND {} IS NOT NULL", key_)}});
  }

  [[nodiscard]] std::string Branches(const std::string& list) const {
    const std::string where = Clause("({}) AND ", syntax_.Text(block_.where));
    const Span condition = syntax_.ConditionOf(*equality_.join).span;
    return fmt::format(
        "SELECT {0}\nFROM {1}\nWHERE {3}{4} IS NOT NULL\nUNION ALL\n"
        "SELECT {0}\nFROM {2}\nWHERE {3}{4} IS NULL",
        list, syntax_.Text(block_.from), syntax_.Edited(block_.from, {{condition, "false"}}), where,
        key_);
  }

  std::string GoRound() {
    RequireDetermined(session_, syntax_, block_);
    const bool works_row_by_row = &select_ == &syntax_.root() && block_.end() == syntax_.size() &&
                                  select_["modifiers"].empty() && !Contains(select_, "WINDOW") &&
                                  !functions_.ChangesRowCount(block_.list);
    if (works_row_by_row) {
      return syntax_.Edited(
          {{{block_.list.begin - 1, block_.end()}, Branches(syntax_.Text(block_.list))}});
    }
    // Otherwise the branches become a table, with the columns that the other clauses use.
    name_ = syntax_.FreshName("joined", names_);
    for (const Tree* column : ColumnsAfterJoin()) Expose(*column);
    KeepNames();
    edits_.push_back(
        {{block_.from.begin, block_.end()},
         fmt::format("(\n{}\n) AS {}",
                     Branches(list_.empty() ? "1" : fmt::to_string(fmt::join(list_, ", "))),
                     name_)});
    return syntax_.Edited(edits_);
  }

  /// Unqualified ones first, since they keep their names.
  [[nodiscard]] std::vector<const Tree*> ColumnsAfterJoin() const {
    std::vector<const Tree*> columns;
    for (const char* part : {"select_list", "group_expressions", "having", "modifiers"}) {
      if (Contains(select_[part], "STAR"))
        throw Doubt{"it has *; list the columns that are wanted"};
      if (Contains(select_[part], "SUBQUERY")) throw Doubt{"it has a subquery after the join"};
      for (const Tree* column : FindAll(select_[part], "COLUMN_REF")) columns.push_back(column);
    }
    std::ranges::stable_partition(
        columns, [](const Tree* column) { return (*column)["column_names"].children.size() == 1; });
    return columns;
  }

  void Expose(const Tree& column) {
    const Span span = syntax_.NameAt(column);
    if (!seen_.insert(span.begin).second)
      return;  // A named window is in the tree once for each use.
    const std::string text = syntax_.Text(span);
    const std::optional<Fields> field = scope_.Select(text);
    const bool is_qualified = span.end - span.begin > 1;

    const bool is_valid_alone = scope_.Select(QuoteName(NameOf(syntax_[span.end - 1]))).has_value();
    // The name of one of the query's own columns, or a keyword such as USER.
    if (!is_qualified && !is_valid_alone) return;

    if (!field) throw Doubt{text + " is not a column of its own FROM clause"};

    // A name that is valid alone is one column, however it is qualified.

    const bool is_unique = !is_qualified || (is_valid_alone && !HasUsing());
    const auto [exposed, is_new] =
        exposed_.try_emplace(is_unique ? field->front().name : ' ' + text);
    if (is_new) {
      exposed->second =
          is_unique ? SqlName(session_, field->front().name) : syntax_.FreshName("column", names_);
      list_.push_back(is_unique ? text : fmt::format("{} AS {}", text, exposed->second));
    }
    if (is_qualified) edits_.push_back({span, name_ + '.' + exposed->second});
    if (!is_unique) renamed_.insert(span.begin);
  }

  [[nodiscard]] bool HasUsing() const {
    return select_["from_table"].Any([](const Tree& node) {
      return !node["using_columns"].empty() || node["ref_type"] == "NATURAL";
    });
  }

  /// A result column may take its name from one that was renamed.
  void KeepNames() {
    for (const auto& [node, span] : syntax_.Items(block_)) {
      const auto renamed = renamed_.lower_bound(span.begin);
      if (!(*node)["alias"].empty() || renamed == renamed_.end() || *renamed >= span.end) continue;
      const std::optional<Fields> field = scope_.Select(syntax_.Text(span));
      if (!field) throw Doubt{"the name of a column is not known; give it one with AS"};
      edits_.push_back({{span.end, span.end}, " AS " + SqlName(session_, field->front().name)});
    }
  }

  query::Session& session_;
  const Syntax& syntax_;
  const Tree& select_;
  const Equality& equality_;
  const Equality::Side& side_;
  Block block_;
  Scope scope_;
  Functions functions_;
  std::string key_;

  std::set<std::string> names_;
  std::string name_;  // Of the table of both branches.
  std::vector<std::string> list_;
  std::map<std::string, std::string> exposed_;
  std::set<size_t> seen_;
  std::set<size_t> renamed_;
  std::vector<Edit> edits_;
};

}  // namespace

Rewritten SplitNulls(const std::string& sql, const Key& key, query::Session& session,
                     query::Catalog& catalog, const std::stop_token& stop) {
  Rewritten result{.sql = sql};
  try {
    const Syntax syntax(sql, stop);
    for (const Tree* select : syntax.Selects()) {
      for (const Equality& equality : Equalities(syntax, *select, catalog)) {
        for (const Equality::Side* side : {&equality.left, &equality.right}) {
          const query::Relation* const table = side->key.table;
          if (!table || table->root != key.table->root || side->key.column != key.column) continue;
          NullSplit(session, syntax, *select, equality, *side).ApplyTo(result);
          return result;
        }
      }
    }
    result.doubts.emplace_back("the join is not on the table itself, but in a view or a subquery");
  } catch (const Doubt& doubt) {
    result.doubts.push_back(doubt.reason);
  }
  return result;
}

}  // namespace caravan::health::rewrite
