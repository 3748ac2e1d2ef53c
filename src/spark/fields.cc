#include "spark/fields.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"

namespace caravan::spark {
namespace {

struct Pair {
  std::string_view spark;
  std::string_view postgres;
};

constexpr auto kTypes = std::to_array<Pair>({
    {"boolean", "boolean"},
    {"short", "smallint"},
    {"integer", "integer"},
    {"long", "bigint"},
    {"float", "real"},
    {"double", "double precision"},
    {"date", "date"},
    {"timestamp", "timestamp with time zone"},
    {"timestamp_ntz", "timestamp without time zone"},
    {"binary", "bytea"},
    {"string", "text"},
});

std::string NameOf(const arrow::DataType& type) {
  if (type.id() == arrow::Type::LIST) return NameOf(*type.field(0)->type()) + "[]";
  const std::string name = pg::Type::For(type).name();
  if (name.starts_with("numeric")) return "decimal" + name.substr(name.find('('));
  const auto* const pair = std::ranges::find(kTypes, name, &Pair::postgres);
  return pair == kTypes.end() ? "string" : std::string(pair->spark);  // A time of day.
}

/// nullopt if there is none.
std::optional<pg::Type> PostgresType(std::string_view spark_type) {
  const std::string_view brackets = spark_type.ends_with("[]") ? "[]" : "";
  const std::string_view element = spark_type.substr(0, spark_type.size() - brackets.size());
  if (element.starts_with("decimal(") && element.ends_with(')')) return pg::Type(spark_type);
  const auto* const pair = std::ranges::find(kTypes, element, &Pair::spark);
  if (pair == kTypes.end()) return std::nullopt;
  return pg::Type(fmt::format("{}{}", pair->postgres, brackets));
}

std::vector<Column> Goals(const std::vector<Column>& columns,
                          const std::map<std::string, std::string>& chosen_types) {
  std::vector<Column> goals;
  goals.reserve(columns.size());
  for (const Column& column : columns) {
    const auto chosen = chosen_types.find(column.name);
    const auto type =
        PostgresType(chosen == chosen_types.end() ? SparkType(column) : chosen->second);
    if (!type) throw Error("column " + Excerpt(column.name) + " has no type in Spark");
    goals.push_back(type->MakeColumn(column.name));
  }
  return goals;
}

/// Splits at the commas that are outside brackets and quotes.
std::vector<std::string_view> SplitList(std::string_view list) {
  std::vector<std::string_view> items;
  int depth = 0;
  bool quoted = false;
  size_t start = 0;
  for (size_t at = 0; at <= list.size() && !list.empty(); ++at) {
    const char c = at < list.size() ? list[at] : ',';
    quoted = quoted != (c == '"' || c == '`');
    if (!quoted) depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if (at < list.size() && (c != ',' || quoted || depth > 0)) continue;
    items.push_back(Trim(list.substr(start, at - start)));
    start = at + 1;
  }
  return items;
}

void SetType(Table& table, std::string_view item) {
  const bool quoted = item.starts_with('"') || item.starts_with('`');
  const size_t end = quoted ? item.find(item[0], 1) : item.find_first_of(" \t\n");
  if (end == std::string_view::npos || end + 1 == item.size()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("createTableColumnTypes: {} is not a name and a type", Excerpt(item)));
  }
  Column& column =
      table.columns[table.Require(quoted ? item.substr(1, end - 1) : item.substr(0, end))];
  // Spark's own spelling comes first, as with JDBC: its FLOAT has four bytes.
  const std::string_view spelled = Trim(item.substr(end + 1));
  column = PostgresType(ToLower(spelled)).value_or(pg::Type(spelled)).MakeColumn(column.name);
  column.cast = true;
}

}  // namespace

std::string SparkType(const Column& column) { return NameOf(*column.arrow_type); }

void Relation::Choose(const std::string& column, const std::string& spark_type) {
  const Column& stored = ColumnCalled(column);
  if (spark_type == SparkType(stored)) return;
  if (!PostgresType(spark_type)) {
    throw Error(ErrorKind::kUsage,
                fmt::format("column {} cannot be read as {}", Excerpt(column), spark_type),
                "read it as a STRING or as it is, and cast it in Spark");
  }
  chosen_types[stored.name] = spark_type;
}

Fitter::Fitter(const std::vector<Column>& columns,
               const std::map<std::string, std::string>& chosen_types, Job& job)
    : goals_(Goals(columns, chosen_types)),
      conformer_(goals_, pg::Conformer::Goal::kArrowType, job) {
  arrow::FieldVector fields;
  for (const Column& goal : goals_) fields.push_back(arrow::field(goal.name, goal.arrow_type));
  schema_ = arrow::schema(std::move(fields));
}

std::shared_ptr<arrow::RecordBatch> Fitter::Fit(const Batch& batch) {
  return arrow::RecordBatch::Make(schema_, batch.rows, conformer_.Conform(batch).columns);
}

Table TableFor(const arrow::Schema& schema, const std::string& types) {
  Table table;
  for (const auto& field : schema.fields()) {
    table.columns.push_back(pg::Type::For(*field->type()).MakeColumn(field->name()));
  }
  if (table.columns.empty()) throw Error("the DataFrame has no columns");
  for (const std::string_view item : SplitList(types)) SetType(table, item);
  return table;
}

}  // namespace caravan::spark
