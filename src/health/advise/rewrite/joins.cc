#include "health/advise/rewrite/joins.h"

#include "core/names.h"
#include "health/advise/rewrite/scope.h"

namespace caravan::health::rewrite {
namespace {

using Side = Equality::Side;

class Finder {
 public:
  Finder(const Syntax& syntax, const Tree& select, query::Catalog& catalog)
      : syntax_(syntax), from_(select["from_table"]), catalog_(catalog) {}

  std::vector<Equality> found;

  void SearchJoins(const Tree& from) {
    if (from["type"] != "JOIN") return;
    SearchJoins(from["left"]);
    SearchJoins(from["right"]);
    SearchCondition(from["condition"], &from);
    for (const Tree& name : from["using_columns"].children) {
      Add({Resolve(from["left"], "", ToLower(name.text)),
           Resolve(from["right"], "", ToLower(name.text)), &from});
    }
  }

  void SearchCondition(const Tree& condition, const Tree* join) {
    if (condition["type"] == "CONJUNCTION_AND") {
      for (const Tree& each : condition["children"].children) SearchCondition(each, join);
    } else if (condition["type"] == "COMPARE_EQUAL") {
      Add({Resolve(condition["left"]), Resolve(condition["right"]), join, &condition});
    }
  }

 private:
  void Add(const Equality& equality) {
    const Tree* const left = equality.left.source;
    const Tree* const right = equality.right.source;
    if (equality.node != nullptr && (!equality.left.column || !equality.right.column)) return;
    if (left != right) found.push_back(equality);
  }

  const query::Relation* TableOf(const Tree& source) {
    if (source["type"] != "BASE_TABLE" || !source["column_name_alias"].empty()) return nullptr;
    const bool is_with_query =
        source["schema_name"].empty() && syntax_.root().Any([&](const Tree& node) {
          return ToLower(node["key"].text) == ToLower(source["table_name"].text);
        });
    if (is_with_query) return nullptr;
    const Span span = syntax_.NameAt(source);
    std::string name;
    for (size_t i = span.begin; i < span.end; ++i) name += syntax_[i].text;
    return catalog_.Find(name);
  }

  Side Resolve(const Tree& from, const std::string& alias, const std::string& column) {
    for (const Tree* source : Sources(from)) {
      if (!alias.empty() && ToLower(AliasOf(*source)) != ToLower(alias)) continue;
      const query::Relation* const table = TableOf(*source);
      if (table != nullptr && table->columns.contains(column)) return {{table, column}, source};
      if (!alias.empty()) return {{nullptr, column}, source};
    }
    return {};
  }

  Side Resolve(const Tree& expression) {
    if (expression["class"] != "COLUMN_REF") return {};
    const std::vector<Tree>& names = expression["column_names"].children;
    Side side = Resolve(from_, names.size() > 1 ? names[names.size() - 2].text : "",
                        NameOf(syntax_[syntax_.NameAt(expression).end - 1]));
    side.column = &expression;
    return side;
  }

  const Syntax& syntax_;
  const Tree& from_;
  query::Catalog& catalog_;
};

}  // namespace

std::vector<Equality> Equalities(const Syntax& syntax, const Tree& select,
                                 query::Catalog& catalog) {
  Finder finder(syntax, select, catalog);
  finder.SearchJoins(select["from_table"]);
  finder.SearchCondition(select["where_clause"], nullptr);
  return std::move(finder.found);
}

std::vector<std::pair<Key, Key>> JoinKeys(const std::string& sql, query::Catalog& catalog,
                                          const std::stop_token& stop) {
  std::vector<std::pair<Key, Key>> keys;
  try {
    const Syntax syntax(sql, stop);
    syntax.root().Walk([&](const Tree& node) {
      if (node["type"] != "SELECT_NODE") return true;
      for (const Equality& equality : Equalities(syntax, node, catalog)) {
        if (equality.left.key.table == nullptr || equality.right.key.table == nullptr) continue;
        keys.emplace_back(equality.left.key, equality.right.key);
      }
      return true;
    });
  } catch (const Doubt&) {  // NOLINT(bugprone-empty-catch): those found so far are still true.
  }
  return keys;
}

}  // namespace caravan::health::rewrite
