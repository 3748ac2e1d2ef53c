#include "core/change_set.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"

namespace caravan {

std::string DonorColumn(size_t place_in_key) {
  return fmt::format("_caravan_donor_{}", place_in_key + 1);
}

bool CanHaveChanges(const Table& table) {
  return std::ranges::none_of(
      table.columns, [](const Column& column) { return column.name.starts_with("_caravan_"); });
}

Table ChangeSet::RowsFor(const Table& table) const {
  if (!CanHaveChanges(table)) {
    throw Error(
        fmt::format("{} has a column whose name starts with _caravan_, as those of change sets do",
                    table.name.label()));
  }
  Table rows{.name = table.name, .columns = table.columns};
  for (Column& column : rows.columns) column.not_null = column.generated = false;
  rows.columns.push_back({kChangeColumn, "bigint", "bigint", arrow::int64()});
  if (has_absent) rows.columns.push_back({kAbsentColumn, "text", "text", arrow::utf8()});
  for (size_t i = 0; has_moves && i < key.size(); ++i) {
    Column donor = rows.columns[table.Require(key[i])];
    donor.name = DonorColumn(i);
    rows.columns.push_back(std::move(donor));
  }
  return rows;
}

}  // namespace caravan
