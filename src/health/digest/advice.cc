#include "health/digest/advice.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "core/units.h"
#include "health/digest/shape.h"
#include "health/document/amounts.h"

namespace caravan::health::digest {
namespace {

// Each rule gives its advice, or nothing. A shape's spacing and case are regular, so plain searches
// find its phrases.

using document::Seconds;

constexpr int64_t kManyCalls = 100;
constexpr double kSlowSeconds = 1;

bool Has(const Shape& shape, std::string_view phrase) {
  return shape.text.find(phrase) != std::string::npos;
}

std::string Failures(const Shape& shape) {
  static const std::map<std::string_view, std::string_view> kCauses = {
      {"22", "a bad value"},
      {"23", "a broken constraint"},
      {"40", "a deadlock or a conflict with another transaction"},
      {"42", "a mistake in the statement, or a missing right"},
      {"53", "too little memory or disk, or a limit on spill files"},
      {"55", "a lock that it could not get, or an object in use"},
      {"0A", "something that this server cannot do"}};
  const int64_t failed = shape.cost.errors - shape.cost.cancelled;
  if (failed == 0) return {};
  const auto cause = kCauses.find(std::string_view(shape.last_error).substr(0, 2));
  return fmt::format("It failed {}, last with SQLSTATE {}{}. The log has the server's message.",
                     Count(failed, "time"), shape.last_error,
                     cause == kCauses.end() ? "" : fmt::format(": {}", cause->second));
}

std::string Cancellations(const Shape& shape) {
  if (shape.cost.cancelled == 0) return {};
  return fmt::format(
      "It was cancelled {}, by a timeout or by hand. That work was wasted, and is not in the time "
      "shown. Mend the query before it is tried again.",
      Count(shape.cost.cancelled, "time"));
}

std::string Spill(const Shape& shape) {
  if (shape.cost.temp_bytes == 0) return {};
  return fmt::format(
      "It spilled {} to disk. Sort and join fewer columns, filter earlier, or give this query more "
      "memory: work_mem, or statement_mem on Greenplum.",
      Bytes(shape.cost.temp_bytes));
}

std::string LockWaits(const Shape& shape) {
  if (shape.cost.lock_seconds == 0) return {};
  return fmt::format(
      "It waited {} for locks, so the fault may be another session's. caravan doctor shows who "
      "blocks whom.",
      Seconds(shape.cost.lock_seconds));
}

std::string CatalogPolling(const Shape& shape) {
  if (shape.cost.calls < kManyCalls || !ReadsOnlyCatalog(shape.text)) return {};
  return "It reads the catalog over and over, as tools do to refresh their metadata. Have the "
         "client keep the answer, or refresh only on demand.";
}

bool WritesOneRow(const Shape& shape) {
  return shape.text.starts_with("insert into ") && Has(shape, " values (") && !Has(shape, "), ...");
}

std::string RowByRow(const Shape& shape) {
  if (shape.cost.calls < kManyCalls) return {};
  if (WritesOneRow(shape)) {
    return "It inserts one row at a time. Collect the rows, and load them with COPY or with "
           "caravan copy FILE DB --mode append.";
  }
  const bool changes = shape.text.starts_with("update ") || shape.text.starts_with("delete ");
  if (!changes || !shape.text.ends_with("= ?")) return {};
  return "It changes rows one key at a time. Stage the changes and apply them in one statement, as "
         "caravan copy --mode merge does.";
}

std::string Export(const Shape& shape) {
  const bool copies = shape.text.starts_with("copy ") && Has(shape, " to stdout");
  const bool reads_all = shape.text.starts_with("select * from ") && !Has(shape, "(") &&
                         !Has(shape, " where ") && !Has(shape, " limit ");
  if (shape.cost.max_seconds < kSlowSeconds || !(copies || reads_all)) return {};
  return "It exports in one stream. caravan copy DB FILE --table T reads in parallel, and on a "
         "cluster passes the coordinator by.";
}

std::string AggregateSubquery(const Shape& shape) {
  for (size_t at = 0; (at = shape.text.find("(select ", at)) != std::string::npos; ++at) {
    const std::string_view before = std::string_view(shape.text).substr(0, at);
    const std::string_view rest = std::string_view(shape.text).substr(at);
    const std::string_view list = rest.substr(0, rest.find(" from "));
    if (before.ends_with("from ") || before.ends_with("join ") || before.ends_with("as ")) continue;
    for (const char* call : {" avg(", " sum(", " count(", " min(", " max("}) {
      if (list.find(call) == std::string_view::npos) continue;
      return "It has an aggregate in a subquery. If that refers to the outer query, it may run "
             "once for each row: caravan advise DB FILE.sql prints the join to use instead.";
    }
  }
  return {};
}

std::string NotIn(const Shape& shape) {
  if (!Has(shape, " not in (select ")) return {};
  return "NOT IN (SELECT …) cannot use an ordinary anti-join, and gives no rows if the subquery "
         "has "
         "a NULL. Where neither side has NULLs, NOT EXISTS means the same and is faster.";
}

std::string Paging(const Shape& shape) {
  if (!Has(shape, " offset ?")) return {};
  return "OFFSET computes all the rows that it skips. Page by key instead: WHERE key > the last "
         "one seen.";
}

std::string RandomOrder(const Shape& shape) {
  if (!Has(shape, " order by random()")) return {};
  return "ORDER BY random() ranks every row. For a sample, use TABLESAMPLE or WHERE random() < a "
         "fraction.";
}

std::string Union(const Shape& shape) {
  if (!Has(shape, " union select ") && !Has(shape, " union (")) return {};
  return "UNION compares whole rows to remove duplicates. If there can be none, write UNION ALL.";
}

std::string Unsteady(const Shape& shape) {
  const Cost& cost = shape.cost;
  if (cost.max_seconds < kSlowSeconds || cost.max_seconds < 10 * cost.mean_seconds()) return {};
  return fmt::format(
      "Its slowest call took {}, against {} on average. Look for a value with far more rows than "
      "the others, or for what else ran then.",
      Seconds(cost.max_seconds), Seconds(cost.mean_seconds()));
}

struct Rule {
  const char* name;
  std::string (*advise)(const Shape&);
};

constexpr auto kRules = std::to_array<Rule>({
    {"errors", Failures},
    {"cancelled", Cancellations},
    {"spill", Spill},
    {"locks", LockWaits},
    {"catalog", CatalogPolling},
    {"row-by-row", RowByRow},
    {"export", Export},
    {"aggregate-subquery", AggregateSubquery},
    {"not-in", NotIn},
    {"offset", Paging},
    {"random-order", RandomOrder},
    {"union", Union},
    {"unsteady", Unsteady},
});

}  // namespace

std::vector<Advice> Advise(const Shape& shape) {
  std::vector<Advice> advice;
  for (const auto& [name, advise] : kRules) {
    if (std::string text = advise(shape); !text.empty()) advice.push_back({name, std::move(text)});
  }
  if (!advice.empty()) return advice;
  if (shape.cost.calls >= kManyCalls && shape.cost.mean_seconds() < 0.01) {
    return {{"frequent",
             "Each call is quick, and the cost is in their number. Ask for many rows at once, or "
             "keep the answer."}};
  }
  return {{"plan",
           "Its text shows no common fault. For a query, caravan advise DB FILE.sql --analyze "
           "shows where the time goes."}};
}

}  // namespace caravan::health::digest
