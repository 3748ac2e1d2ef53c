#include "replicate/postgres/labels.h"

#include <algorithm>

#include "changes/fold.h"
#include "core/definition.h"

namespace caravan::replicate::wal {
namespace {

using UserType = Definition::UserType;

/// The enum whose labels are the values of `type`, or null. Counts the `arrays` round them.
const UserType* FindEnum(const Definition& definition, const std::string& type, int& arrays) {
  const std::string start = type + ' ';
  std::string_view sql = start;
  // A type comes after those that it needs.
  for (auto each = definition.types.rbegin(); each != definition.types.rend(); ++each) {
    const bool is_array = sql.starts_with(each->name + "[] ");
    if (!is_array && !sql.starts_with(each->name + ' ')) continue;
    arrays += is_array ? 1 : 0;
    if (!each->labels.empty()) return &*each;
    const std::string domain = "CREATE DOMAIN " + each->name + " AS ";
    if (!each->create.starts_with(domain)) break;
    sql = std::string_view(each->create).substr(domain.size());
  }
  return nullptr;
}

/// Whether each element of `array`, as the server prints it, is NULL or one of `labels`.
bool HasOnly(std::string_view array, const std::vector<std::string>& labels) {
  std::string element;
  for (size_t at = array.find('{'); (at = array.find_first_not_of("{},", at)) < array.size();) {
    if (array[at] == '"') {
      element.clear();
      for (++at; at + 1 < array.size() && array[at] != '"'; ++at) {
        if (array[at] == '\\') ++at;
        element += array[at];
      }
      ++at;
    } else {
      element = array.substr(at, array.find_first_of("},", at) - at);
      at += element.size();
      if (element == "NULL") continue;
    }
    if (!std::ranges::binary_search(labels, element)) return false;
  }
  return true;
}

}  // namespace

Labels::Labels(const Table& table) {
  for (size_t place = 0; place < table.columns.size(); ++place) {
    int arrays = 0;
    const UserType* const type = FindEnum(*table.definition, table.columns[place].type, arrays);
    if (type == nullptr || arrays > 1) continue;
    enums_.push_back({place, arrays == 1, type->labels});
    std::ranges::sort(enums_.back().labels);
  }
}

bool Labels::Allow(std::span<const pg::Cell> row) const {
  return std::ranges::all_of(enums_, [row](const Enum& each) {
    const pg::Cell cell = row[each.place];
    if (pg::IsNull(cell) || changes::IsAbsent(cell)) return true;
    return each.is_array ? HasOnly(cell, each.labels)
                         : std::ranges::binary_search(each.labels, cell, std::less<>());
  });
}

}  // namespace caravan::replicate::wal
