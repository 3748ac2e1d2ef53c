#include "health/advise/rewrite/harmless.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/names.h"
#include "health/query/reach.h"

namespace caravan::health::rewrite {
namespace {

/// Numbers are in order of width.
enum class Family : std::uint8_t { kUnknown, kMoment, kInteger, kBigint, kWide };

bool IsOneOf(const Tree& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name.text) != names.end();
}

Family FamilyOfOid(uint32_t oid) {
  if (oid == 16 || oid == 21 || oid == 23) return Family::kInteger;  // With boolean.
  if (oid == 20) return Family::kBigint;
  if (oid == 700 || oid == 701 || oid == 1700) return Family::kWide;
  return oid == 1082 || oid == 1114 || oid == 1184 ? Family::kMoment : Family::kUnknown;
}

Family FamilyOfType(const Tree& type) {
  const Tree& id = type["id"];
  if (id == "INTEGER") return Family::kInteger;
  if (id == "BIGINT") return Family::kBigint;
  if (IsOneOf(id, {"DECIMAL", "DOUBLE", "FLOAT"})) return Family::kWide;
  return id == "DATE" || id.text.starts_with("TIMESTAMP") ? Family::kMoment : Family::kUnknown;
}

bool IsNeverZero(const Tree& divisor) {
  if (divisor["class"] == "CONSTANT") return divisor["value"]["value"].number() != 0;
  if (divisor["function_name"] != "nullif") return false;
  const Tree& unwanted = divisor["children"].children.back();
  return unwanted["class"] == "CONSTANT" && unwanted["value"]["value"] == "0";
}

struct Judge {
  const Syntax& syntax;
  Scope* scope;

  [[nodiscard]] Family FamilyOf(const Tree& node) const {
    if (node["class"] == "CONSTANT") return FamilyOfType(node["value"]["type"]);
    if (node["class"] == "CAST") return FamilyOfType(node["cast_type"]);
    if (node["class"] == "COMPARISON") return Family::kInteger;
    if (node["class"] == "COLUMN_REF" && scope != nullptr) {
      const std::optional<Fields> column = scope->Select(syntax.Text(syntax.NameAt(node)));
      return column ? FamilyOfOid(column->front().type_oid) : Family::kUnknown;
    }
    if (IsOneOf(node["function_name"], {"sum", "avg", "count", "count_star"}))
      return Family::kBigint;
    Family widest = Family::kUnknown;
    if (IsOneOf(node["function_name"], {"+", "-", "*", "/", "abs"})) {
      for (const Tree& operand : node["children"].children)
        widest = std::max(widest, FamilyOf(operand));
    }
    return widest;
  }

  [[nodiscard]] bool IsHarmlessCall(const Tree& call) const {
    const Tree& name = call["function_name"];
    const std::vector<Tree>& arguments = call["children"].children;
    if (name == "*") return FamilyOf(call) >= Family::kBigint;
    if (IsOneOf(name, {"/", "%"})) return IsNeverZero(arguments.back());
    // A pattern, a unit or a length from a column may be a bad one.
    if (IsOneOf(name, {"~~", "!~~", "~~*", "!~~*", "regexp_full_match", "substr", "substring"})) {
      return std::none_of(arguments.begin() + 1, arguments.end(),
                          [](const Tree& argument) { return Contains(argument, "COLUMN_REF"); });
    }
    if (IsOneOf(name, {"date_trunc", "date_part"})) return arguments.front()["class"] == "CONSTANT";
    return IsOneOf(name, {"+",    "-",      "||",    "abs",      "round", "floor", "ceil",
                          "sign", "nullif", "least", "greatest", "lower", "upper", "length",
                          "trim", "ltrim",  "rtrim", "left",     "right", "count", "count_star",
                          "sum",  "avg",    "min",   "max"});
  }

  [[nodiscard]] bool IsHarmlessCast(const Tree& cast) const {
    const Tree& type = cast["cast_type"];
    if (type["id"] == "VARCHAR") return true;
    // A plain numeric is DECIMAL(18,3) to DuckDB. One with fewer digits may overflow.
    const Tree& digits = type["type_info"];
    if (type["id"] == "DECIMAL" && digits["width"].number() - digits["scale"].number() < 15)
      return false;
    const Family from = FamilyOf(cast["child"]);
    const Family to = FamilyOfType(type);
    return from != Family::kUnknown && (from == Family::kMoment ? to == from : to >= from);
  }

  /// What may fail at this node itself; empty if nothing may.
  [[nodiscard]] std::string Fault(const Tree& node) const {
    const Tree& kind = node["class"];
    if (kind == "COLLATE") throw Doubt{"COLLATE may group values otherwise than it compares them"};
    if (kind == "FUNCTION") return IsHarmlessCall(node) ? "" : Excerpt(node["function_name"].text);
    if (kind == "CAST") return IsHarmlessCast(node) ? "" : "a cast";
    if (kind == "SUBQUERY") return node["subquery_type"] == "SCALAR" ? "a further subquery" : "";
    return IsOneOf(kind, {"COLUMN_REF", "COMPARISON", "CONJUNCTION", "BETWEEN", "CASE", "OPERATOR"})
               ? ""
               : "an expression";
  }
};

bool Reads(const Tree& node, const std::string& table) {
  return node["schema_name"].empty() && ToLower(node["table_name"].text) == table;
}

/// A WITH query that is read twice is computed whole in the original too.
bool IsComputedWhole(const Syntax& syntax, const Tree& with) {
  int definitions = 0;
  int readers = 0;
  const std::string name = ToLower(with["key"].text);
  syntax.root().Walk([&](const Tree& node) {
    definitions += ToLower(node["key"].text) == name ? 1 : 0;
    readers += Reads(node, name) ? 1 : 0;
    return true;
  });
  return definitions == 1 && readers > 1 &&
         with["value"]["materialized"] != "CTE_MATERIALIZE_NEVER" &&
         !with.Any([&](const Tree& node) { return Reads(node, name); });
}

/// Checks the WITH queries that `reader` reaches, and collects the names of what it reads.
void FollowSources(const Syntax& syntax, const Tree& reader, std::set<std::string>& tables) {
  reader.Walk([&](const Tree& source) {
    if (source["type"] != "BASE_TABLE" ||
        !tables.insert(syntax.Text(syntax.NameAt(source))).second) {
      return true;
    }
    syntax.root().Walk([&](const Tree& with) {
      const bool is_it = !with["key"].empty() && Reads(source, ToLower(with["key"].text));
      if (is_it && !IsComputedWhole(syntax, with)) {
        RequireHarmless(with["value"], syntax, nullptr);
        FollowSources(syntax, with["value"], tables);
      }
      return true;
    });
    return true;
  });
}

}  // namespace

void RequireHarmless(const Tree& expression, const Syntax& syntax, Scope* scope) {
  expression.Walk([&](const Tree& node) {
    if (node["class"].empty()) return true;
    if (!Contains(node, "COLUMN_REF") && !Contains(node, "SUBQUERY")) return false;
    const std::string fault = Judge{syntax, scope}.Fault(node);
    if (fault.empty()) return true;
    throw Doubt{fault + " might fail on rows that the original never reads"};
  });
}

void RequireHarmlessSources(query::Session& session, const Syntax& syntax, const Block& block) {
  std::set<std::string> tables;
  FollowSources(syntax, *block.node, tables);
  const query::Reach reach(session, fmt::to_string(fmt::join(tables, ", ")));
  for (const auto& [name, definition] : reach.views) {
    try {
      const Syntax view(definition, {});
      RequireHarmless(view.root(), view, nullptr);
    } catch (const Doubt& doubt) {
      throw Doubt{fmt::format("in the view {}, {}", name, doubt.reason)};
    }
  }
}

}  // namespace caravan::health::rewrite
