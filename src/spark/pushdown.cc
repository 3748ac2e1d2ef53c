#include "spark/pushdown.h"

#include <arrow/type.h>
#include <arrow/util/utf8.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "pg/calendar.h"
#include "pg/hex.h"

namespace caravan::spark {
namespace {

using Sql = std::optional<std::string>;

// The days that PostgreSQL's dates and timestamps can both have.
constexpr int64_t kFirstDay = -2440587;
constexpr int64_t kLastDay = 106751990;

/// A column whose values the server can compare as Spark does.
struct Operand {
  const Column* column = nullptr;
  std::string type;   // Spark's.
  std::string value;  // SQL with Spark's order and equality.
  /// SQL that an index or a partition bound can serve, and that is equal whenever `value` is.
  std::string plain;

  [[nodiscard]] bool is_float() const { return type == "float" || type == "double"; }
  [[nodiscard]] bool is_integer() const {
    return type == "short" || type == "integer" || type == "long";
  }
  [[nodiscard]] bool is_decimal() const { return type.starts_with("decimal"); }
};

bool IsBuiltInText(const Column& column) {
  const std::string type = pg::Type(column.type).bare_name();
  return type == "text" || type == "character varying";
}

std::optional<Operand> FindOperand(const Expression& expression, const Relation& relation) {
  if (expression.op != "column") return std::nullopt;
  const Column& column = relation.ColumnCalled(expression.text);
  const pg::Type base(column.base_type);
  if (base.is_array() || relation.chosen_types.contains(column.name)) return std::nullopt;
  const std::string name = QuoteName(column.name);
  Operand operand{&column, SparkType(column), name, name};
  if (operand.type != "string") return operand;

  // Spark compares the bytes of UTF-8, and sees the padding of a char(n).
  if (!relation.is_utf8 || (base.family() != pg::Family::kText && base.name() != "uuid")) {
    return std::nullopt;
  }
  const bool is_padded = base.bare_name() == "character" || base.name() == "bpchar";
  operand.value = fmt::format(
      fmt::runtime(is_padded ? R"(textin(bpcharout({})) COLLATE "C")" : R"({}::text COLLATE "C")"),
      name);
  if (!IsBuiltInText(column) && !is_padded) operand.plain = operand.value;
  return operand;
}

std::optional<std::string> Bytes(const Expression& literal) {
  std::string bytes(literal.text.size() / 2, '\0');
  return pg::ReadHex(literal.text, bytes.data()) ? std::optional(bytes) : std::nullopt;
}

/// nullopt for what no server's text can hold.
std::optional<std::string> Text(const Expression& literal) {
  if (literal.op != "literal" || literal.type != "string") return std::nullopt;
  arrow::util::InitializeUTF8();
  auto text = Bytes(literal);
  const bool fits =
      text && arrow::util::ValidateUTF8(*text) && text->find('\0') == std::string::npos;
  return fits ? text : std::nullopt;
}

Sql FloatSql(const Expression& literal) {
  const double value = std::strtod(literal.text.c_str(), nullptr);
  const bool is_single = literal.type == "float";
  // Older servers refuse a number that is not normal.
  if (std::fpclassify(value) == FP_SUBNORMAL ||
      (is_single && std::fpclassify(static_cast<float>(value)) == FP_SUBNORMAL)) {
    return std::nullopt;
  }
  // Greenplum 6 reads seventeen digits right, but not always the shortest spelling.
  return fmt::format("'{}'::{}",
                     std::isfinite(value) ? fmt::format("{:.17g}", value) : literal.text,
                     is_single ? "real" : "float8");
}

Sql MomentSql(const Expression& literal) {
  const int64_t count = std::stoll(literal.text);
  const bool is_date = literal.type == "date";
  const int64_t day = is_date ? count : pg::FloorDivide(count, pg::kMicrosPerDay);
  if (day < kFirstDay || day > kLastDay) return std::nullopt;
  std::array<char, pg::kLongestMoment> text{};
  if (is_date) {
    return fmt::format("'{}'::date",
                       std::string_view(text.data(), pg::WriteDate(day, text.data())));
  }
  const bool is_zoned = literal.type == "timestamp";
  const char* const end = pg::WriteTimestamp(pg::FloorDivide(count, pg::kMicrosPerSecond),
                                             pg::FloorRemainder(count, pg::kMicrosPerSecond) * 1000,
                                             is_zoned, text.data());
  return fmt::format("'{}'::{}", std::string_view(text.data(), end),
                     is_zoned ? "timestamptz" : "timestamp");
}

Sql LiteralSql(const Expression& literal, const Operand& beside) {
  const bool is_alike =
      literal.type == beside.type || (beside.is_decimal() && literal.type.starts_with("decimal"));
  if (literal.op != "literal" || !is_alike) return std::nullopt;
  if (beside.type == "string") {
    const auto text = Text(literal);
    return text ? Sql(QuoteLiteral(*text)) : std::nullopt;
  }
  if (beside.type == "binary") return QuoteLiteral("\\x" + literal.text) + "::bytea";
  if (beside.is_float()) return FloatSql(literal);
  if (beside.type == "date" || beside.type.starts_with("timestamp")) return MomentSql(literal);
  return fmt::format("{}::{}", QuoteLiteral(literal.text),
                     pg::Type(beside.column->base_type).bare_name());
}

bool IsCanonicalUuid(const Expression& literal) {
  const std::string text = Text(literal).value_or("");
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_dash = i == 8 || i == 13 || i == 18 || i == 23;
    if (std::string_view(is_dash ? "-" : "0123456789abcdef").find(text[i]) == std::string::npos) {
      return false;
    }
  }
  return text.size() == 36;
}

/// `operand` is one of `literals`.
Sql InSql(const Operand& operand, std::span<const Expression> literals, const Relation& relation) {
  std::vector<std::string> list;
  for (const Expression& literal : literals) {
    const Sql sql = LiteralSql(literal, operand);
    if (!sql) return std::nullopt;
    list.push_back(*sql);
  }
  const auto has = [&](const std::string& value) {
    return fmt::format("{} IN ({})", value, fmt::join(list, ", "));
  };
  const Column& column = *operand.column;
  if (column.base_type == "uuid" && std::ranges::all_of(literals, IsCanonicalUuid)) {
    return has(QuoteName(column.name));
  }
  if (operand.plain == operand.value || (IsBuiltInText(column) && IsEqualAlike(column, relation))) {
    return has(operand.plain);
  }
  return fmt::format("({} AND {})", has(operand.plain), has(operand.value));
}

Sql ComparisonSql(const std::string& op, const Expression& left, const Expression& right,
                  const Relation& relation) {
  if (left.op == "literal" && right.op == "column") {
    const std::string mirrored =
        op == "<=>" || op == "<>" || op == "=" ? op : (op[0] == '<' ? ">" : "<") + op.substr(1);
    return ComparisonSql(mirrored, right, left, relation);
  }
  const auto operand = FindOperand(left, relation);
  if (!operand) return std::nullopt;
  if (const auto other = FindOperand(right, relation)) {
    if (other->type != operand->type) return std::nullopt;
    return fmt::format("({}) {} ({})", operand->value, op == "<=>" ? "IS NOT DISTINCT FROM" : op,
                       other->value);
  }
  if (op == "=" || op == "<>" || op == "<=>") {
    Sql equal = InSql(*operand, {&right, 1}, relation);
    if (!equal || op == "=") return equal;
    return op == "<>"
               ? fmt::format("NOT ({})", *equal)
               : fmt::format("({} AND {} IS NOT NULL)", *equal, QuoteName(operand->column->name));
  }
  const Sql literal = LiteralSql(right, *operand);
  return literal ? Sql(fmt::format("{} {} {}", operand->value, op, *literal)) : std::nullopt;
}

Sql LikeSql(const Expression& filter, const Relation& relation) {
  const auto operand = FindOperand(filter.args[0], relation);
  const auto text = Text(filter.args[1]);
  if (!operand || operand->type != "string" || !text) return std::nullopt;
  std::string pattern = filter.op == "STARTS_WITH" ? "" : "%";
  for (const char c : *text) {
    if (c == '%' || c == '_' || c == '\\') pattern += '\\';
    pattern += c;
  }
  if (filter.op != "ENDS_WITH") pattern += '%';
  return fmt::format("{} LIKE {}", operand->value, QuoteLiteral(pattern));
}

/// A composite value also IS NULL when all of its fields are, and any type not known may be one.
Sql NullableName(const Expression& expression, const Relation& relation) {
  if (expression.op != "column") return std::nullopt;
  const Column& column = relation.ColumnCalled(expression.text);
  return pg::Type(column.base_type).is_known() ? Sql(QuoteName(column.name)) : std::nullopt;
}

struct Total {
  std::string sql;
  std::string type;  // PostgreSQL's.
};

/// A sum that does not fit Spark's type for it is an error, so one that might not is pushed only in
/// Spark's ANSI mode.
std::optional<Total> SumOf(const Operand& operand, std::string_view distinct, bool is_ansi) {
  std::string type = operand.is_float() ? "double precision" : "bigint";
  bool may_overflow = operand.type == "long" || operand.type == "double";
  if (operand.is_decimal()) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*operand.column->arrow_type);
    type = fmt::format("numeric({},{})", std::min(decimal.precision() + 10, 38), decimal.scale());
    may_overflow = decimal.precision() + 10 > 38;
  } else if (!operand.is_integer() && !operand.is_float()) {
    return std::nullopt;
  }
  if (may_overflow && !is_ansi) return std::nullopt;
  return Total{fmt::format("sum({}{}{})::{}", distinct, operand.value,
                           operand.is_float() ? "::float8" : "", type),
               type};
}

std::string TypeOfValue(const Operand& operand) {
  return operand.type == "string" ? "text" : operand.column->base_type;
}

std::optional<Total> TotalOf(const Expression& aggregate, const Relation& relation) {
  const std::string& op = aggregate.op;
  if (op == "COUNT" && aggregate.args.empty()) return Total{"count(*)", "bigint"};
  if (aggregate.args.size() != 1) return std::nullopt;
  if (op == "COUNT" && !aggregate.distinct && aggregate.args[0].op == "column") {
    const Column& column = relation.ColumnCalled(aggregate.args[0].text);
    return Total{fmt::format("count({})", QuoteName(column.name)), "bigint"};
  }
  const auto operand = FindOperand(aggregate.args[0], relation);
  if (!operand) return std::nullopt;
  const char* const distinct = aggregate.distinct ? "DISTINCT " : "";
  if (op == "COUNT") return Total{fmt::format("count({}{})", distinct, operand->value), "bigint"};
  if (op == "SUM") return SumOf(*operand, distinct, relation.is_ansi);
  if ((op != "MIN" && op != "MAX") || operand->type == "binary") return std::nullopt;
  const std::string function =
      operand->type != "boolean" ? ToLower(op) : (op == "MIN" ? "bool_and" : "bool_or");
  return Total{fmt::format("{}({})", function, operand->value), TypeOfValue(*operand)};
}

}  // namespace

Sql FilterSql(const Expression& filter, const Relation& relation) {
  const auto& args = filter.args;
  const auto is = [&](std::initializer_list<std::string_view> ops, size_t arity) {
    return args.size() == arity && std::ranges::count(ops, filter.op) > 0;
  };
  if (is({"ALWAYS_TRUE", "ALWAYS_FALSE"}, 0)) return filter.op == "ALWAYS_TRUE" ? "true" : "false";
  if (is({"NOT"}, 1)) {
    const Sql inner = FilterSql(args[0], relation);
    return inner ? Sql(fmt::format("NOT ({})", *inner)) : std::nullopt;
  }
  if (is({"AND", "OR"}, 2)) {
    const Sql left = FilterSql(args[0], relation);
    const Sql right = FilterSql(args[1], relation);
    return left && right ? Sql(fmt::format("({} {} {})", *left, filter.op, *right)) : std::nullopt;
  }
  if (is({"IS_NULL", "IS_NOT_NULL"}, 1)) {
    const Sql name = NullableName(args[0], relation);
    return name ? Sql(*name + (filter.op == "IS_NULL" ? " IS NULL" : " IS NOT NULL"))
                : std::nullopt;
  }
  if (is({"=", "<>", "<=>", "<", "<=", ">", ">="}, 2)) {
    return ComparisonSql(filter.op, args[0], args[1], relation);
  }
  if (is({"STARTS_WITH", "ENDS_WITH", "CONTAINS"}, 2)) return LikeSql(filter, relation);
  if (filter.op != "IN" || args.size() < 2) return std::nullopt;
  // Spark looks a long list up by its bits, and so tells 0.0 from -0.0.
  const auto operand = FindOperand(args[0], relation);
  if (!operand || operand->is_float()) return std::nullopt;
  return InSql(*operand, std::span(args).subspan(1), relation);
}

bool Aggregate(std::span<const Expression> groups, std::span<const Expression> aggregates,
               const Relation& relation, warehouse::Wanted& wanted) {
  std::vector<std::optional<Total>> totals;
  for (const Expression& group : groups) {
    const auto operand = FindOperand(group, relation);
    if (!operand || operand->is_float()) return false;  // Spark shows -0.0 as 0.0 there.
    totals.emplace_back(Total{operand->value, TypeOfValue(*operand)});
    wanted.groups.push_back(operand->column->name);
  }
  for (const Expression& aggregate : aggregates) totals.push_back(TotalOf(aggregate, relation));

  for (const auto& total : totals) {
    if (!total) return false;
    wanted.columns.push_back(pg::Type(total->type).MakeColumn(total->sql));
    wanted.totals.push_back(total->sql);
  }
  return !totals.empty();
}

bool IsEqualAlike(const Column& column, const Relation& relation) {
  const auto operand = FindOperand({.op = "column", .text = column.name}, relation);
  if (!operand || operand->is_float()) return false;
  return operand->type != "string" ||
         (IsBuiltInText(column) && relation.plainly_collated.contains(column.name));
}

}  // namespace caravan::spark
