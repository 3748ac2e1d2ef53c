// The steps of Applier for rows that have no key.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/definition.h"
#include "pg/type.h"
#include "warehouse/postgres/apply.h"

namespace caravan::postgres {
namespace {

/// Not every type has an equality, and some call different values equal. All have a text.
std::string RowText(const Table& target, const std::vector<std::string>& columns, char alias) {
  std::vector<std::string> cells;
  for (const std::string& name : columns) {
    const std::string& type = target.columns[target.Require(name)].base_type;
    std::string cell = fmt::format("{}.{}", alias, QuoteName(name));
    // Some of a segment's processes spell floats with too few digits.
    if (target.definition->on_greenplum && pg::Type(type).family() == pg::Family::kFloat &&
        !type.ends_with("[]")) {
      cell = fmt::format("float8send({}::float8)", cell);
    }
    cells.push_back(std::move(cell));
  }
  return fmt::format("ROW({})::text COLLATE \"C\"", fmt::join(cells, ", "));
}

}  // namespace

std::vector<std::string> Applier::JoinColumns(const ChangeSet& changes, const Table& target,
                                              const std::vector<std::string>& staged) {
  if (changes.mode != ChangeSet::Mode::kKeyless) return changes.key;
  // Any will do that let the server use an index, or keep the join on each node.
  std::vector<std::string> columns;
  for (const Column& column : target.columns) {
    const pg::Type type(column.type);
    const bool is_plain = type.family() == pg::Family::kInteger ||
                          type.family() == pg::Family::kDate ||
                          type.family() == pg::Family::kTimestamp;
    const bool helps = (is_plain && !type.is_array() && column.not_null && !column.generated) ||
                       std::ranges::count(target.definition->distribution.key, column.name) > 0;
    if (helps && std::ranges::count(staged, column.name) > 0) columns.push_back(column.name);
  }
  return columns;
}

/// No address tells identical rows apart on every warehouse. So all of them are deleted, and those
/// that should have stayed are staged to be inserted again.
void Applier::RemoveKeyless() {
  const std::string removes = fmt::format("s.{} < 0", kChangeColumn);
  const std::vector<Group> groups = GroupByNulls(key_, removes);
  if (groups.empty()) return;
  RefuseCascade();
  const int64_t wanted = session_
                             .Query(fmt::format("SELECT -sum({}) FROM {} s WHERE {}", kChangeColumn,
                                                staging_, removes))[0]
                             .Int(0);
  std::vector<std::string> all = written_;
  all.insert(all.end(), own_.begin(), own_.end());
  const std::string text = RowText(target_, written_, 't');
  int64_t removed = 0;
  for (const Group& group : groups) {
    const std::string joined =
        fmt::format("{} s WHERE {} AND {} AND {} AND {} = {}", staging_, removes, group.members,
                    group.match, text, RowText(target_, written_, 's'));
    removed -= session_
                   .Execute(fmt::format(R"(
        INSERT INTO {0} ({1}, {2}, {3}) SELECT {1}, 1, true
        FROM (SELECT {4}, s.{2} + row_number() OVER (PARTITION BY {5}{6}) AS {2} FROM {7} t, {8}) t
        WHERE {2} > 0)",
                                        staging_, QuoteNames(all), kChangeColumn, kKeptColumn,
                                        OldValues(all), JoinEach(key_, "t.{0}, ", ""), text, table_,
                                        joined))
                   .affected();
    removed +=
        Change(fmt::format("DELETE FROM {} t WHERE EXISTS (SELECT 1 FROM {})", table_, joined));
  }
  RequireFound(removed, wanted, "delete");
}

void Applier::WriteKeyless() {
  const std::string adds = fmt::format("s.{} > 0", kChangeColumn);
  const pg::Result tally = session_.Query(
      fmt::format("SELECT sum({0}), max({0}) FROM {1} s WHERE {2}", kChangeColumn, staging_, adds));
  if (tally[0].Int(0) == 0) return;
  const std::string repeated =
      fmt::format("(SELECT s.*, generate_series(1, s.{}) AS _caravan_copy FROM {} s WHERE {})",
                  kChangeColumn, staging_, adds);
  RequireAllRows(target_, Insert(adds, tally[0].Int(1) > 1 ? repeated : ""), tally[0].Int(0));
}

}  // namespace caravan::postgres
