#include "core/table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "core/error.h"

namespace caravan {
namespace {

/// The letters and digits of a name, in lower case.
std::string Essence(std::string_view name) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  std::string essence = ToLower(name);
  for (size_t at = 0; (at = essence.find(kNoBreakSpace, at)) != std::string::npos;) {
    essence.erase(at, kNoBreakSpace.size());
  }
  std::erase_if(essence, [](char c) { return std::string_view(" \t\r\n_-.").find(c) < 7; });
  return essence;
}

}  // namespace

std::optional<size_t> Table::Find(std::string_view column) const {
  const auto exact = std::ranges::find(columns, column, &Column::name);
  if (exact != columns.end()) return exact - columns.begin();

  const std::string wanted = Essence(column);
  std::optional<size_t> found;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (Essence(columns[i].name) != wanted) continue;
    if (found) {
      throw Error(fmt::format("column {} could mean {} or {}", Excerpt(column),
                              Excerpt(columns[*found].name), Excerpt(columns[i].name)),
                  "spell it exactly as one of them");
    }
    found = i;
  }
  return found;
}

size_t Table::Require(std::string_view column) const {
  if (const auto found = Find(column)) return *found;
  throw Error(fmt::format("there is no column {}{}", Excerpt(column),
                          name.name.empty() ? "" : " in " + name.label()),
              fmt::format("the columns are {}", QuoteNames(column_names())));
}

bool Table::HasAll(const std::vector<std::string>& names) const {
  return std::ranges::all_of(names, [this](const std::string& wanted) {
    return std::ranges::find(columns, wanted, &Column::name) != columns.end();
  });
}

std::vector<std::string> Table::column_names() const {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const Column& column : columns) names.push_back(column.name);
  return names;
}

Table Table::Select(const std::vector<std::string>& names) const {
  Table selected = *this;
  if (names.empty()) return selected;
  selected.columns.clear();
  for (const std::string& wanted : names) {
    const Column& column = columns[Require(wanted)];
    if (selected.HasAll({column.name})) {
      throw Error(ErrorKind::kUsage, fmt::format("column {} is named twice", Excerpt(wanted)));
    }
    selected.columns.push_back(column);
  }
  if (!selected.HasAll(primary_key)) selected.primary_key.clear();
  return selected;
}

}  // namespace caravan
