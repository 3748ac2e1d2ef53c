#include "warehouse/postgres/cuts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/units.h"
#include "pg/type.h"

namespace caravan::postgres {
namespace {

using Pieces = std::vector<std::vector<Portion>>;
using warehouse::Cut;

constexpr int64_t kPieceBytes = 512 << 20;
constexpr int64_t kSmallestPieceBytes = 4 << 20;  // Less is not worth a process and a session.
constexpr int kMostValues = 10000;

const Column& ColumnOf(const Scan& scan, const std::string& name) {
  return scan.table.columns[scan.table.Require(name)];
}

/// A sample's quantiles, which give even pieces of any type and however skewed the values are.
std::vector<std::string> SampleBounds(const Scan& whole, const std::string& column, int count) {
  const std::vector<std::string> sample =
      whole.snapshot->leader()
          .Query(fmt::format(
              "SELECT v FROM (SELECT {} AS v {} ORDER BY random() LIMIT {}) s ORDER BY v", column,
              FromSql(whole, column + " IS NOT NULL"), std::max(10000, 20 * count)))
          .Texts();
  std::vector<std::string> bounds;
  for (int i = 1; i < count && !sample.empty(); ++i) {
    bounds.push_back(sample[sample.size() * i / count]);
  }
  return bounds;
}

std::vector<std::string> EvenBounds(const Scan& whole, const Column& column, const Cut& cut) {
  using enum pg::Family;
  const pg::Type type(column.base_type);
  const pg::Family family = type.is_array() ? kOther : type.family();
  const bool is_number = family == kInteger || family == kFloat || family == kNumeric;
  if (!is_number && family != kDate && family != kTimestamp) {
    throw Error(ErrorKind::kUsage,
                fmt::format("bounds are for numbers, dates and timestamps, but {} is {}",
                            Excerpt(column.name), column.type),
                "leave them out, and they are found");
  }
  return whole.snapshot->leader()
      .Query(fmt::format("SELECT ($1::{0} + ($2::{0} - $1::{0}) * i / {1})::{2} "
                         "FROM generate_series(1, {1} - 1) i ORDER BY 1",
                         is_number ? "numeric" : type.bare_name(), cut.count,
                         family == kInteger ? "bigint" : type.bare_name()),
             {cut.lower, cut.upper})
      .Texts();
}

std::vector<std::string> ByRange(const Scan& whole, const Cut& cut) {
  const Column& column = ColumnOf(whole, cut.column);
  const std::string name = QuoteName(column.name);
  const bool is_integer = pg::Type(column.base_type).family() == pg::Family::kInteger &&
                          !column.base_type.ends_with("[]");
  std::vector<std::string> conditions;
  std::string from;
  for (const std::string& text :
       cut.lower.empty() ? SampleBounds(whole, name, cut.count) : EvenBounds(whole, column, cut)) {
    // Bare, a bound may be beyond the column's own type.
    const std::string bound = is_integer ? text : QuoteLiteral(text);
    conditions.push_back(from.empty() ? fmt::format("({0} < {1} OR {0} IS NULL)", name, bound)
                                      : fmt::format("{} AND {} < {}", from, name, bound));
    from = fmt::format("{} >= {}", name, bound);
  }
  conditions.push_back(from);
  return conditions;
}

std::vector<std::string> ByValue(const Scan& whole, const Cut& cut,
                                 const warehouse::Outline& outline) {
  const std::string name = QuoteName(ColumnOf(whole, cut.column).name);
  std::vector<std::string> conditions;
  std::vector<std::string> literals;
  for (const auto& value : outline.values) {
    if (value) literals.push_back(QuoteLiteral(*value));
    conditions.push_back(value ? fmt::format("{} = {}", name, literals.back()) : name + " IS NULL");
  }
  if (conditions.empty()) return {""};
  const auto others = [&] {
    return literals.empty()
               ? "true"
               : fmt::format("({} IN ({})) IS NOT TRUE", name, fmt::join(literals, ", "));
  };
  if (!outline.refuses_new_values) {
    if (outline.values.back()) literals.pop_back();
    conditions.back() = others();
    return conditions;
  }
  const std::string is_new = fmt::format("{} AND ({}) IS NOT TRUE", others(), conditions.back());
  if (!whole.snapshot->leader().Query("SELECT 1 " + FromSql(whole, is_new) + " LIMIT 1").empty()) {
    throw Error(fmt::format("column {} has a new value since the read was planned with one "
                            "partition for each",
                            Excerpt(cut.column)),
                "load it again");
  }
  return conditions;
}

/// A hash that each session computes alike: of where the row is, or else of its plainer columns.
std::string DefaultHash(const Scan& whole) {
  const Definition* const definition = whole.table.definition.get();
  const auto has_ctids = [](const Definition::Member& member) {
    return member.kind != 'v' && member.kind != 'f' && member.method.empty();
  };
  if (definition != nullptr && !definition->is_replicated() &&
      std::ranges::all_of(definition->members, has_ctids)) {
    return "hashtext(textin(tidout(ctid)))";
  }
  std::vector<std::string> plain;
  for (const Column& column : whole.table.columns) {
    const pg::Type type(column.base_type);
    if (type.has_binary() && type.family() != pg::Family::kFloat) plain.push_back(column.name);
  }
  return fmt::format("hashtext(ROW({})::text)", QuoteNames(plain));
}

std::string UsersHash(const Scan& scan, const std::string& expression) {
  pg::Connection& session = scan.snapshot->leader();
  const auto fields = session.Describe(fmt::format("SELECT {}\n{}", expression, FromSql(scan)));
  if (fields.size() != 1) {
    throw Error(ErrorKind::kUsage,
                fmt::format("the hash {} is not one expression", Excerpt(expression)));
  }
  const bool is_integer =
      pg::Type(ResolveTypes(session, fields).front().base_type).family() == pg::Family::kInteger;
  return fmt::format(fmt::runtime(is_integer ? "({}\n)" : "hashtext(({}\n)::text)"), expression);
}

std::vector<std::string> ByHash(const std::string& hash, int count) {
  std::vector<std::string> conditions;
  conditions.reserve(count);
  for (int i = 0; i < count; ++i) {
    conditions.push_back(fmt::format("coalesce(abs({} % {}), 0) = {}", hash, count, i));
  }
  return conditions;
}

/// Lays the parts end to end, and cuts that line evenly. A part without pages stays whole.
Pieces ByPages(const Scan& scan, int count) {
  Pieces pieces(count);
  const double piece_bytes = static_cast<double>(scan.bytes() + 1) / count;
  double start = 0;  // Of the part, in pieces.
  for (size_t i = 0; i < scan.parts.size(); ++i) {
    const auto pages = static_cast<double>(scan.parts[i].pages);
    const double length = static_cast<double>(scan.parts[i].bytes) / piece_bytes;
    int piece = std::min(static_cast<int>(start + (pages == 0 ? length / 2 : 0)), count - 1);
    int64_t from = 0;
    for (; pages > 0 && piece + 1 < count && piece + 1 < start + length; ++piece) {
      const auto to = static_cast<int64_t>(pages * (piece + 1 - start) / length);
      pieces[piece].push_back({.scan = &scan, .part = i, .pages = {std::exchange(from, to), to}});
    }
    pieces[piece].push_back({.scan = &scan, .part = i, .pages = {from}});
    start += length;
  }
  return pieces;
}

/// The servers take turns, so that pieces that are read at once keep them all at work.
Pieces ByPart(const std::vector<Scan>& located, int count) {
  Pieces pieces(count);
  const size_t most = std::ranges::max_element(located, {}, [](const Scan& scan) {
                        return scan.parts.size();
                      })->parts.size();
  size_t dealt = 0;
  for (size_t part = 0; part < most; ++part) {
    for (const Scan& scan : located) {
      if (part < scan.parts.size()) pieces[dealt++ % count].push_back({&scan, part});
    }
  }
  return pieces;
}

/// A hash would have each piece go through the whole table.
bool HasPagesToSpare(const std::vector<Scan>& located, int count) {
  const Scan& scan = located.front();
  return located.size() == 1 && scan.bytes() / count >= kSmallestPieceBytes &&
         std::ranges::all_of(scan.parts, [](const Scan::Part& part) {
           return part.pages > 0 || part.bytes < kSmallestPieceBytes;
         });
}

}  // namespace

std::string Portion::FromSql() const {
  const std::string& name = scan->table.name.name;
  return fmt::format("FROM {} AS {} WHERE {}{}{}", scan->parts[part].from,
                     QuoteName(name.empty() ? "t" : name), condition.empty() ? "true" : condition,
                     Clause(" AND {}", pages.condition()), Clause(" AND ({})", scan->where));
}

int CountPieces(const Scan& scan, const Sharing& sharing, int slots) {
  if (!scan.table.definition) return 1;
  if (const int homes = sharing.CountHomes(*scan.table.definition)) return homes;
  int64_t most = 0;
  for (const Scan::Part& part : scan.parts) most += std::max<int64_t>(part.pages, 1);
  // A multiple of the slots, so that they finish together.
  const int64_t even = (scan.bytes() / (kPieceBytes * slots) + 1) * slots;
  return static_cast<int>(
      std::max<int64_t>(std::min({even, scan.bytes() / kSmallestPieceBytes, most}), 1));
}

bool IsImmutable(pg::Connection session, const Table& table, const std::string& expression) {
  std::vector<std::string> columns;
  columns.reserve(table.columns.size());
  for (const Column& column : table.columns)
    columns.push_back(QuoteName(column.name) + ' ' + column.type);
  const std::string name = QuoteName(table.name.name.empty() ? "t" : table.name.name);
  // An index takes only such an expression, though none of a system column.
  std::string indexed = expression;
  constexpr std::string_view kSegment = "gp_segment_id";
  for (size_t at = 0; (at = indexed.find(kSegment, at)) != std::string::npos;)
    indexed.replace(at, kSegment.size(), "0");
  session.Execute("BEGIN");
  return !session.Attempt([&] {
    session.Query(fmt::format("CREATE TEMP TABLE {} ({})", name, fmt::join(columns, ", ")));
    session.Query(fmt::format("CREATE INDEX ON pg_temp.{} ((({}\n) IS NULL))", name, indexed));
  });
}

std::vector<std::optional<std::string>> FindValues(const Scan& whole, const std::string& column) {
  std::vector<std::optional<std::string>> values;
  for (auto& row : ToCells(whole.snapshot->leader().Query(fmt::format(
           "SELECT DISTINCT {} {} ORDER BY 1 LIMIT {}", QuoteName(ColumnOf(whole, column).name),
           FromSql(whole), kMostValues + 1)))) {
    values.push_back(std::move(row.front()));
  }
  if (values.size() <= kMostValues) return values;
  throw Error(ErrorKind::kUsage,
              fmt::format("column {} has more than {}, too many for a partition each",
                          Excerpt(column), Count(kMostValues, "value")),
              "give a number of partitions too, and each gets a range");
}

Pieces CutScan(const Scan& whole, const std::vector<Scan>& located, const Cut& cut,
               const warehouse::Outline& outline, const Sharing& sharing) {
  const int count = outline.pieces;
  std::vector<std::string> conditions;
  if (cut.is_by_value()) {
    conditions = ByValue(whole, cut, outline);
  } else if (count == 1) {
    conditions = {""};
  } else if (!cut.column.empty()) {
    conditions = ByRange(whole, cut);
  } else if (!cut.hash.empty()) {
    conditions = ByHash(UsersHash(located.front(), cut.hash), count);
  } else if (cut.count > 0 && !HasPagesToSpare(located, count)) {
    conditions = ByHash(DefaultHash(whole), count);
  } else if (cut.count > 0 || sharing.CountHomes(*whole.table.definition) == 0) {
    return ByPages(located.front(), count);
  } else if (sharing.HomeCondition(0, count).empty()) {
    return ByPart(located, count);
  } else {
    for (int i = 0; i < count; ++i) conditions.push_back(sharing.HomeCondition(i, count));
  }

  Pieces pieces(count);
  const std::vector<Portion> all = ByPart(located, 1).front();
  for (size_t i = 0; i < conditions.size(); ++i) {
    for (Portion& portion : pieces[i] = all) portion.condition = conditions[i];
  }
  return pieces;
}

}  // namespace caravan::postgres
