#pragma once

// What the lists share. A page's `next` is the number in the first column of its last row.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "service/state/sqlite.h"
#include "service/views.h"

namespace caravan::service {

/// Above all numbers for the first page. Throws a Refusal.
int64_t CursorOf(const Paging& paging);
inline int64_t LimitOf(const Paging& paging) { return std::clamp(paging.limit, 1, kMaxPage); }

/// A table's name as the state file spells it; empty stays empty. Throws a Refusal.
std::string LabelOf(const std::string& table);
/// The ids of the tables, in any store, whose label is that parameter.
std::string TablesNamedSql(int parameter);

/// `rows` has one more than the limit if there is another page.
template <typename Item, typename Make>
Page<Item> PageOf(std::span<const sqlite::Row> rows, const Paging& paging, const Make& make) {
  Page<Item> page;
  if (std::ssize(rows) > LimitOf(paging)) {
    rows = rows.first(LimitOf(paging));
    page.next = std::to_string(rows.back().Int(0));
  }
  for (const sqlite::Row& row : rows) page.items.push_back(make(row));
  return page;
}

}  // namespace caravan::service
