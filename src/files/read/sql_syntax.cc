#include "files/read/sql_syntax.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/error.h"
#include "files/read/duckdb.h"
#include "pg/type.h"

namespace caravan::files {
namespace {

using nlohmann::json;

/// A member that is text; empty if there is none.
std::string Text(const json& node, const char* key) {
  return node.is_object() && node.contains(key) && node[key].is_string()
             ? node[key].get<std::string>()
             : "";
}

bool Lacks(const json& node, const char* key) { return !node.contains(key) || node[key].empty(); }

void ForEachNode(const json& node, const std::function<void(const json&)>& visit) {
  if (node.is_object()) visit(node);
  if (!node.is_structured()) return;
  for (const json& child : node) ForEachNode(child, visit);
}

/// DuckDB ignores the case of names, quoted or not.
const Column* Named(const Table& table, const std::string& name) {
  const auto found = std::ranges::find(table.columns, ToLower(name),
                                       [](const Column& column) { return ToLower(column.name); });
  return found == table.columns.end() ? nullptr : &*found;
}

/// The column that an expression is, as in `qty` or `t.qty`.
const Column* Referenced(const Table& table, const json& expression) {
  if (Text(expression, "class") != "COLUMN_REF") return nullptr;
  const json& names = expression["column_names"];
  const bool is_field =
      names.size() > 2 || (names.size() == 2 && Named(table, names[0]) != nullptr);
  return is_field ? nullptr : Named(table, names.back());
}

bool IsConstant(const json& expression) {
  const std::string kind = Text(expression, "class");
  return kind == "CONSTANT" || (kind == "CAST" && IsConstant(expression["child"]));
}

/// Floats are left out because their statistics ignore NaN, which DuckDB puts above all else.
bool IsOrderedAsStored(const Column& column) {
  using enum pg::Family;
  const pg::Type type(column.base_type);
  const pg::Family family = type.family();
  if (type.is_array() || type.arrow_type()->id() == arrow::Type::STRING) {
    return column.base_type == "text";
  }
  return family == kInteger || family == kNumeric || family == kDate || family == kTimestamp;
}

/// Turns a condition on rows into one on the least and greatest values of a part, `min0` and
/// `max0` for `columns[0]`. That is false only if no row of the part can meet the condition.
struct RangeCondition {
  const Table& table;
  const json& tree;
  DuckDb& duckdb;
  std::vector<Column> columns;

  std::string For(const json& condition) {
    const std::string type = Text(condition, "type");
    const bool is_and = type == "CONJUNCTION_AND";
    std::vector<std::string> parts;
    if (is_and || type == "CONJUNCTION_OR") {
      for (const json& child : condition["children"]) parts.push_back(For(child));
    } else if (type == "COMPARE_IN") {
      const json& children = condition["children"];
      for (size_t i = 1; i < children.size(); ++i) {
        parts.push_back(Between(children[0], &children[i], &children[i]));
      }
    } else if (type == "COMPARE_BETWEEN") {
      return Between(condition["input"], &condition["lower"], &condition["upper"]);
    } else if (Text(condition, "class") == "COMPARISON") {
      return Comparison(type, condition["left"], condition["right"]);
    }
    if (parts.empty()) return "true";
    return fmt::format("({})", fmt::join(parts, is_and ? " AND " : " OR "));
  }

  std::string Comparison(const std::string& type, const json& left, const json& right) {
    const bool is_less = type.starts_with("COMPARE_LESSTHAN");
    const bool is_greater = type.starts_with("COMPARE_GREATERTHAN");
    if (!is_less && !is_greater && type != "COMPARE_EQUAL") return "true";
    const bool flipped = IsConstant(left);
    const json* constant = flipped ? &left : &right;
    return Between(flipped ? right : left, (flipped ? is_greater : is_less) ? nullptr : constant,
                   (flipped ? is_less : is_greater) ? nullptr : constant);
  }

  std::string Between(const json& subject, const json* lower, const json* upper) {
    const Column* column = Referenced(table, subject);
    if (column == nullptr || !IsOrderedAsStored(*column)) return "true";
    const size_t index = std::ranges::find(columns, column->name, &Column::name) - columns.begin();
    if (index == columns.size()) columns.push_back(*column);
    const auto bound = [&](std::string_view name, std::string_view comparison,
                           const json* constant) {
      if (constant == nullptr || !IsConstant(*constant)) return std::string("true");
      return fmt::format("{}{} {} {}", name, index, comparison, Sql(*constant));
    };
    return fmt::format("({} AND {})", bound("max", ">=", lower), bound("min", "<=", upper));
  }

  std::string Sql(const json& constant) {
    json statement = tree;
    statement["statements"][0]["node"]["select_list"][0] = constant;
    const std::string sql = duckdb.Text(
        fmt::format("SELECT json_deserialize_sql({}::JSON)", DuckDb::Literal(statement.dump())));
    return sql.substr(std::string_view("SELECT ").size());
  }
};

using Values = std::optional<std::vector<std::string>>;

/// Only a constant that DuckDB would compare with the column's own values, rather than with casts.
Values LiteralFor(const Column& column, const json& expression) {
  if (Text(expression, "class") != "CONSTANT") return std::nullopt;
  const json& constant = expression["value"];
  const std::string type = Text(constant["type"], "id");
  const bool is_integer = pg::Type(column.base_type).family() == pg::Family::kInteger;
  if (!constant.contains("value")) return std::nullopt;
  if (is_integer && (type == "INTEGER" || type == "BIGINT"))
    return std::vector{constant["value"].dump()};
  const std::string text = Text(constant, "value");
  // DuckDB and PostgreSQL escape bytes in different ways.
  if (is_integer || type != "VARCHAR" || text.find('\\') != std::string::npos) return std::nullopt;
  return std::vector{text};
}

Values ValuesIn(const json& condition, const Table& table, const Column& column) {
  const auto is_column = [&](const json& expression) {
    const Column* const referenced = Referenced(table, expression);
    return referenced != nullptr && referenced->name == column.name;
  };
  const std::string type = Text(condition, "type");
  if (type == "COMPARE_EQUAL") {
    if (is_column(condition["left"])) return LiteralFor(column, condition["right"]);
    return is_column(condition["right"]) ? LiteralFor(column, condition["left"]) : std::nullopt;
  }
  const bool is_in = type == "COMPARE_IN" && is_column(condition["children"][0]);
  if (!is_in && !type.starts_with("CONJUNCTION_")) return std::nullopt;
  const json& children = condition["children"];
  Values all;
  for (size_t i = is_in ? 1 : 0; i < children.size(); ++i) {
    Values some = is_in ? LiteralFor(column, children[i]) : ValuesIn(children[i], table, column);
    // One side of an AND is enough, while an OR needs all.
    if (some.has_value() == (type == "CONJUNCTION_AND")) return some;
    if (!some) continue;
    if (!all) all.emplace();
    all->insert(all->end(), some->begin(), some->end());
  }
  return all;
}

json Parse(DuckDb& duckdb, const std::string& sql) {
  return json::parse(
      duckdb.Text(fmt::format("SELECT json_serialize_sql({})::VARCHAR", DuckDb::Literal(sql))));
}

/// One bound of one column for each part; NULL where it is not known.
std::shared_ptr<arrow::Array> BoundsArray(const Column& column, const std::vector<Range>& ranges,
                                          std::optional<std::string> Range::* bound) {
  std::vector<pg::Cell> cells;
  cells.reserve(ranges.size());
  for (const Range& range : ranges) {
    cells.push_back(range.*bound ? pg::Cell(*(range.*bound)) : pg::kNull);
  }
  const pg::Type type(column.base_type);
  const pg::Parsed parsed = type.FromText(cells);
  if (parsed.misfits.empty()) return parsed.array;
  return Unwrap(arrow::MakeArrayOfNull(type.arrow_type(), std::ssize(cells)));
}

std::vector<bool> MayMatch(DuckDb& duckdb, const std::string& condition,
                           const std::vector<Column>& columns, size_t parts,
                           const RangeOf& range_of) {
  std::vector<bool> may_match;
  if (parts == 0) return may_match;
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (size_t i = 0; i < columns.size(); ++i) {
    std::vector<Range> ranges;
    ranges.reserve(parts);
    for (size_t part = 0; part < parts; ++part) ranges.push_back(range_of(part, columns[i].name));
    for (const auto& [name, bound] :
         {std::pair("min", &Range::min), std::pair("max", &Range::max)}) {
      arrays.push_back(BoundsArray(columns[i], ranges, bound));
      fields.push_back(arrow::field(fmt::format("{}{}", name, i), arrays.back()->type()));
    }
  }
  duckdb.Load("ranges",
              arrow::RecordBatch::Make(arrow::schema(fields), static_cast<int64_t>(parts), arrays),
              true);
  try {
    duckdb.Run(fmt::format("SELECT {} IS NOT FALSE FROM ranges", condition));
    while (const auto batch = duckdb.Next()) {
      for (const auto may : static_cast<const arrow::BooleanArray&>(*batch->column(0))) {
        may_match.push_back(may == true);
      }
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    // DuckDB tests some types for equality that it will not order, such as text and a number.
    may_match.assign(parts, true);
  }
  return may_match;
}

}  // namespace

SqlSyntax::SqlSyntax(const std::string& sql, Table table, std::string option, std::stop_token stop)
    : table_(std::move(table)), option_(std::move(option)), stop_(std::move(stop)) {
  DuckDb duckdb(option_, stop_);
  tree_ = std::make_shared<json>(Parse(duckdb, sql));
  const std::string hint = "on files, this is DuckDB's SQL over a table called t";
  if (tree_->value("error", false)) {
    const bool is_syntax = Text(*tree_, "error_type") == "parser";
    throw Error(ErrorKind::kUsage,
                fmt::format("{}: {}", option_,
                            is_syntax ? Text(*tree_, "error_message") : "only a SELECT can be run"),
                hint);
  }
  if ((*tree_)["statements"].size() != 1) {
    throw Error(ErrorKind::kUsage, option_ + ": there must be just one statement", hint);
  }
}

const json& SqlSyntax::select() const { return (*tree_)["statements"][0]["node"]; }

bool SqlSyntax::ReadsOnlyT() const {
  int tables = 0;
  ForEachNode(*tree_, [&](const json& node) {
    const std::string type = Text(node, "type");
    if (type == "BASE_TABLE" || type == "TABLE_FUNCTION") ++tables;
  });
  if (tables != 1 || Text(select(), "type") != "SELECT_NODE") return false;
  const json& from = select()["from_table"];
  return ToLower(Text(from, "table_name")) == "t" && Lacks(from, "column_name_alias") &&
         Lacks(from, "sample") && Lacks(select(), "sample") && Lacks(select()["cte_map"], "map");
}

bool SqlSyntax::ends_at_where() const {
  return ReadsOnlyT() &&
         std::ranges::all_of(std::array{"modifiers", "group_expressions", "having", "qualify"},
                             [&](const char* key) { return Lacks(select(), key); });
}

std::vector<std::string> SqlSyntax::UsedColumns() const {
  if (!ReadsOnlyT()) return table_.column_names();
  std::set<std::string> names;
  bool uses_all = false;
  ForEachNode(*tree_, [&](const json& node) {
    const std::string kind = Text(node, "class");
    uses_all |= kind == "STAR" || kind == "POSITIONAL_REFERENCE";
    if (kind != "COLUMN_REF") return;
    for (const json& name : node["column_names"]) names.insert(ToLower(name.get<std::string>()));
    // The table's own name stands for the whole row.
    const std::string last = ToLower(node["column_names"].back().get<std::string>());
    uses_all |= last == "t" || last == ToLower(Text(select()["from_table"], "alias"));
  });
  std::vector<std::string> used;
  for (const Column& column : table_.columns) {
    if (uses_all || names.contains(ToLower(column.name))) used.push_back(column.name);
  }
  if (used.empty()) used.push_back(table_.columns.front().name);
  return used;
}

std::optional<Column> SqlSyntax::Untouched(const std::string& result) const {
  if (!ReadsOnlyT()) return std::nullopt;
  const Column* source = nullptr;
  for (const json& item : select()["select_list"]) {
    const std::string alias = Text(item, "alias");
    const Column* column = Referenced(table_, item);
    if (Text(item, "class") == "STAR") {
      const auto replaces = [&](const json& entry) {
        return ToLower(Text(entry, "key")) == ToLower(result);
      };
      if (item.value("columns", false) || !Lacks(item, "rename_list") ||
          std::ranges::any_of(item["replace_list"], replaces)) {
        return std::nullopt;
      }
      source = Named(table_, result);
    } else if (ToLower(alias.empty() && column != nullptr ? column->name : alias) ==
               ToLower(result)) {
      source = column;
      break;
    }
  }
  return source == nullptr ? std::nullopt : std::optional(*source);
}

Values SqlSyntax::OnlyValues(const Column& column) const {
  return ReadsOnlyT() ? ValuesIn(select()["where_clause"], table_, column) : std::nullopt;
}

Pruner SqlSyntax::MakePruner() const {
  if (!ReadsOnlyT()) return nullptr;
  DuckDb duckdb(option_, stop_);
  const json skeleton = Parse(duckdb, "SELECT 1");
  RangeCondition ranges{table_, skeleton, duckdb};
  std::string condition = ranges.For(select()["where_clause"]);
  if (ranges.columns.empty()) return nullptr;
  return [condition = std::move(condition), columns = std::move(ranges.columns), option = option_,
          stop = stop_](size_t parts, const RangeOf& range_of) {
    DuckDb connection(option, stop);
    return MayMatch(connection, condition, columns, parts, range_of);
  };
}

}  // namespace caravan::files
