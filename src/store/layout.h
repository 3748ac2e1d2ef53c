#pragma once

// Where things are in a store.

#include <string>
#include <string_view>
#include <vector>

#include "files/file_names.h"
#include "storage/folder.h"
#include "store/commit.h"

namespace caravan::store {

inline constexpr const char* kIdentityFile = files::kStoreMarker.data();
inline constexpr const char* kLogFolder = "log/";
inline constexpr const char* kCheckpointFolder = "checkpoints/";
inline constexpr const char* kFloorFolder = "floors/";
inline constexpr const char* kDataFolder = "data/";
inline constexpr const char* kLeaseFolder = "leases/";
inline constexpr const char* kTargetFolder = "targets/";

/// `log/00000000000000000007.json`
std::string Numbered(std::string_view folder, Version version);
/// The numbers of such files from `first` on, in order.
std::vector<Version> ListNumbered(storage::Folder& store, std::string_view folder,
                                  Version first = 0);

/// The id of the author of a data file; empty if Caravan would not give a file that name.
std::string_view AuthorOf(std::string_view path);

/// The file's whole name, for people.
std::string Locate(const storage::Folder& store, std::string_view path);

}  // namespace caravan::store
