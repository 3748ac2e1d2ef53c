#pragma once

#include <memory>
#include <string>

#include "core/table.h"
#include "storage/folder.h"
#include "store/cache.h"
#include "store/commit.h"

namespace caravan::store {

/// Reads definitions out of the files that hold many. Safe from any thread.
class Blobs {
 public:
  explicit Blobs(storage::Folder& folder) : folder_(folder) {}

  std::string Read(const Blob& blob);
  Table ReadTable(const Blob& blob);

 private:
  storage::Folder& folder_;
  Cache<std::string, std::string> packs_{16 << 20};
  Cache<std::string, Table> tables_{1 << 20};  // By checksum.
};

}  // namespace caravan::store
