#include "service/state/paging.h"

#include <fmt/format.h>

#include <charconv>

#include "core/names.h"
#include "service/service.h"

namespace caravan::service {

int64_t CursorOf(const Paging& paging) {
  int64_t cursor = INT64_MAX;
  if (paging.after.empty()) return cursor;
  const char* const end = paging.after.data() + paging.after.size();
  const auto [stop, error] = std::from_chars(paging.after.data(), end, cursor);
  if (error == std::errc() && stop == end) return cursor;
  throw Refusal(Refusal::Reason::kInvalid, "after is not the `next` of any page");
}

std::string LabelOf(const std::string& table) {
  if (table.empty()) return table;
  try {
    TableName name = TableName::Parse(table);
    if (name.schema.empty()) name.schema = "public";
    return name.label();
  } catch (const Error& error) {
    throw Refusal(Refusal::Reason::kInvalid, fmt::format("table: {}", error.what()), error.hint());
  }
}

std::string TablesNamedSql(int parameter) {
  return fmt::format("SELECT id FROM tables WHERE name = ?{}", parameter);
}

}  // namespace caravan::service
