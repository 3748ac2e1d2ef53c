#include "health/advise/rewrite/safety.h"

#include <fmt/format.h>

#include "core/error.h"

namespace caravan::health::rewrite {
namespace {

constexpr const char* kFunctions = R"(
  SELECT proname, provolatile = 'v',
         proretset OR p.oid IN (SELECT aggfnoid FROM pg_catalog.pg_aggregate),
         p.oid >= 16384 AND NOT EXISTS (
           SELECT 1 FROM pg_catalog.pg_depend
           WHERE classid = 'pg_catalog.pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  FROM pg_catalog.pg_proc p WHERE proname = ANY ($1::name[]) ORDER BY 1)";

// A view records no dependency on a built-in function, so its stored tree is searched.
constexpr const char* kVolatileInViews = R"(
  WITH RECURSIVE views(oid) AS (
    SELECT oid FROM pg_catalog.pg_class WHERE relkind = 'v' AND relname = ANY ($1::name[])
    UNION
    SELECT c.oid FROM views v
    JOIN pg_catalog.pg_rewrite r ON r.ev_class = v.oid
    JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
    JOIN pg_catalog.pg_class c ON c.oid = d.refobjid AND c.relkind = 'v')
  SELECT proname FROM pg_catalog.pg_proc WHERE provolatile = 'v' AND oid IN (
    SELECT (regexp_matches(ev_action::text, 'funcid (\d+)', 'g'))[1]::oid
    FROM pg_catalog.pg_rewrite WHERE ev_class IN (SELECT oid FROM views))
  UNION ALL
  SELECT oprname FROM pg_catalog.pg_operator o JOIN pg_catalog.pg_proc p ON p.oid = o.oprcode
  WHERE provolatile = 'v' AND oprname = ANY ($1::name[]))";

constexpr const char* kLooseCollation = R"(
  SELECT 1 FROM pg_catalog.pg_collation c WHERE NOT collisdeterministic AND EXISTS (
    SELECT 1 FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_collation'::regclass AND refobjid = c.oid))";

bool IsOneOf(const Tree& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name.text) != names.end();
}

bool IsInteger(uint32_t type) { return type == 20 || type == 21 || type == 23; }
bool IsExactNumber(uint32_t type) { return IsInteger(type) || type == 1700; }
bool IsNumber(uint32_t type) { return IsExactNumber(type) || type == 700 || type == 701; }
bool IsText(uint32_t type) { return type == 25 || type == 1043; }
bool IsMoment(uint32_t type) { return type == 1082 || type == 1114 || type == 1184; }
constexpr uint32_t kChar = 1042;

std::vector<std::string> CallsIn(const Syntax& syntax, Span span) {
  std::vector<std::string> names;
  for (size_t i = span.begin; i < span.end; ++i) {
    if (syntax[i].is_name() && syntax[i + 1].Is("(")) names.push_back(NameOf(syntax[i]));
  }
  return names;
}

bool IsNeverZero(const Tree& divisor) {
  if (divisor["class"] == "CONSTANT") return divisor["value"]["value"].number() != 0;
  if (divisor["function_name"] != "nullif") return false;
  const Tree& unwanted = divisor["children"].children.back();
  return unwanted["class"] == "CONSTANT" && unwanted["value"]["value"] == "0";
}

bool IsHarmlessCall(const Tree& call) {
  const Tree& name = call["function_name"];
  const std::vector<Tree>& arguments = call["children"].children;
  if (IsOneOf(name, {"/", "%"})) return IsNeverZero(arguments.back());
  // A pattern, a unit or a length from a column may be a bad one.
  if (IsOneOf(name, {"~~", "!~~", "~~*", "!~~*", "regexp_full_match", "substr", "substring"})) {
    return std::none_of(arguments.begin() + 1, arguments.end(),
                        [](const Tree& argument) { return Contains(argument, "COLUMN_REF"); });
  }
  if (IsOneOf(name, {"date_trunc", "date_part"})) return arguments.front()["class"] == "CONSTANT";
  return IsOneOf(name, {"+",          "-",    "*",      "||",    "abs",      "round", "floor",
                        "ceil",       "sign", "nullif", "least", "greatest", "lower", "upper",
                        "length",     "trim", "ltrim",  "rtrim", "left",     "right", "count",
                        "count_star", "sum",  "avg",    "min",   "max"});
}

bool IsHarmlessCast(const Tree& cast, const Syntax& syntax, Scope& scope) {
  const Tree& child = cast["child"];
  if (cast["cast_type"]["id"] == "VARCHAR" || IsOneOf(child["function_name"], {"+", "*"}) ||
      child["class"] == "COMPARISON") {
    return true;
  }
  if (child["class"] != "COLUMN_REF") return false;
  const std::optional<Fields> column = scope.Select(syntax.Text(syntax.NameAt(child)));
  if (!column) return false;
  const uint32_t type = column->front().type_oid;
  return IsNumber(type) || IsMoment(type) || type == 16;
}

}  // namespace

Functions::Functions(query::Session& session, const Syntax& syntax) : syntax_(syntax) {
  for (const pg::Row row :
       session.Ask(kFunctions, {pg::ArrayLiteral(CallsIn(syntax, {0, syntax.size()}))})) {
    if (row.Bool(1)) volatile_call_ = row.Text(0);
    if (row.Bool(2)) changes_row_count_.insert(row.Text(0));
    if (row.Bool(3)) users_own_.insert(row.Text(0));
  }
  std::set<std::string> names;
  for (size_t i = 0; i < syntax.size(); ++i) {
    if (syntax[i].is_name() || syntax[i].kind == Token::Kind::kOperator)
      names.insert(NameOf(syntax[i]));
  }
  const std::vector list(names.begin(), names.end());
  for (const pg::Row row : session.Ask(kVolatileInViews, {pg::ArrayLiteral(list)})) {
    volatile_call_ = row.Text(0);
  }
}

void Functions::RequireRepeatable() const {
  if (!volatile_call_.empty()) {
    throw Doubt{fmt::format("the query calls {}, which is volatile", volatile_call_)};
  }
  for (size_t i = 0; i < syntax_.size(); ++i) {
    if (syntax_[i].IsAnyOf({"recursive", "tablesample", "returning", "into"})) {
      throw Doubt{fmt::format("the query has {}", syntax_[i].text)};
    }
  }
}

void Functions::RequireBuiltIn(Span span) const {
  for (const std::string& name : CallsIn(syntax_, span)) {
    if (!users_own_.contains(name)) continue;
    throw Doubt{fmt::format("{} may be a function of this database's own", name)};
  }
}

bool Functions::ChangesRowCount(Span span) const {
  return std::ranges::any_of(CallsIn(syntax_, span), [&](const std::string& name) {
    return changes_row_count_.contains(name);
  });
}

void RequireHarmless(const Tree& expression, const Syntax& syntax, Scope& scope) {
  expression.Walk([&](const Tree& node) {
    const Tree& kind = node["class"];
    if (kind.empty()) return true;
    if (!Contains(node, "COLUMN_REF") && !Contains(node, "SUBQUERY")) return false;
    std::string fault;
    if (kind == "FUNCTION") {
      if (!IsHarmlessCall(node)) fault = Excerpt(node["function_name"].text);
    } else if (kind == "CAST") {
      if (!IsHarmlessCast(node, syntax, scope)) fault = "a cast";
    } else if (kind == "SUBQUERY") {
      if (node["subquery_type"] == "SCALAR") fault = "a further subquery";
    } else if (kind == "COLLATE") {
      throw Doubt{"COLLATE may group values otherwise than it compares them"};
    } else if (!IsOneOf(kind, {"COLUMN_REF", "COMPARISON", "CONJUNCTION", "BETWEEN", "CASE",
                               "OPERATOR"})) {
      fault = "an expression";
    }
    if (fault.empty()) return true;
    throw Doubt{fault + " might fail on rows that the original never reads"};
  });
}

void RequireGroupable(query::Session& session, uint32_t grouped_type, uint32_t other_type) {
  constexpr uint32_t kFirstUserType = 16384;
  const auto both = [&](bool (*test)(uint32_t)) { return test(grouped_type) && test(other_type); };
  if (grouped_type != other_type && !both(IsExactNumber) && !both(IsText)) {
    throw Doubt{"its keys have different types, so one value might match several groups"};
  }
  if (grouped_type >= kFirstUserType &&
      session
          .Ask("SELECT 1 FROM pg_catalog.pg_enum WHERE enumtypid = $1",
               {std::to_string(grouped_type)})
          .empty()) {
    throw Doubt{"its key is of a type whose = may differ from its grouping"};
  }
  const bool has_collation = IsText(grouped_type) || grouped_type == kChar || grouped_type == 19;
  if (has_collation && session.version() >= 120000 && !session.Ask(kLooseCollation).empty()) {
    throw Doubt{"its key is text, and the database uses a nondeterministic collation"};
  }
}

void RequireSameColumns(query::Session& session, const std::string& original,
                        const std::string& rewritten) {
  try {
    if (AreSame(session.Describe(original), session.Describe(rewritten))) return;
  } catch (const pg::ServerError& error) {
    throw Doubt{fmt::format("the server refuses the rewritten form: {}", error.what())};
  }
  throw Doubt{"the names or types of the query's columns would change"};
}

}  // namespace caravan::health::rewrite
