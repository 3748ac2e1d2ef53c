#include "pg/copy_format.h"

#include <algorithm>

namespace caravan::pg {

std::vector<Type> TypesOf(std::span<const Column> columns) {
  std::vector<Type> types;
  types.reserve(columns.size());
  for (const Column& column : columns) types.emplace_back(column.base_type);
  return types;
}

CopyFormat BestFormat(std::span<const Type> types) {
  return std::ranges::all_of(types, &Type::has_binary) ? CopyFormat::kBinary : CopyFormat::kText;
}

std::string_view CopyOptions(CopyFormat format) {
  return format == CopyFormat::kBinary ? "(FORMAT binary)" : "(FORMAT text)";
}

}  // namespace caravan::pg
