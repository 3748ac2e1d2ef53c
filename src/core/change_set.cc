#include "core/change_set.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include "core/error.h"

namespace caravan {

std::string DonorColumn(size_t place_in_key) {
  return fmt::format("_caravan_donor_{}", place_in_key + 1);
}

Table ChangeSet::RowsFor(const Table& table) const {
  Table rows{.name = table.name, .columns = table.columns};
  for (Column& column : rows.columns) {
    column.not_null = column.generated = false;
    if (!column.name.starts_with("_caravan_")) continue;
    throw Error(fmt::format("{} has a column {}, but change sets need such names for themselves",
                            table.name.label(), Excerpt(column.name)));
  }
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
