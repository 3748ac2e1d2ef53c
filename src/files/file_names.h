#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "core/names.h"
#include "pg/cells.h"

// Users' text as the names of files and folders, and back. No name is hidden, or has a slash in it.

namespace caravan::files {

inline constexpr size_t kMaxFileNameBytes = 255;
/// An empty file that marks a folder as holding several tables.
inline constexpr std::string_view kTablesMarker = "_caravan_tables";
/// The file that marks a folder as a store, whose files only its log can read or change.
inline constexpr std::string_view kStoreMarker = "caravan-store.json";

/// A table's entry in such a folder, before any extension.
std::string TableFileName(const TableName& table);
TableName ParseTableFileName(std::string_view name);

/// `column=`, which starts the name of a Hive partition's folder.
std::string PartitionPrefix(std::string_view column);
/// Adds the rest of that name. Different values give different names.
void AppendPartitionValue(pg::Cell value, std::string& out);

struct Partition {
  std::string key;
  std::optional<std::string> value;
};
/// nullopt unless the folder is named `key=value`.
std::optional<Partition> ParsePartition(std::string_view folder);

/// A start for the names of files that sorts after those of earlier runs, and is no other run's.
std::string UniquePartPrefix();

}  // namespace caravan::files
