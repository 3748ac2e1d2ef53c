#include "storage/folder.h"

namespace caravan::storage {

std::unique_ptr<Folder> Folder::Open(const std::string& place, std::stop_token /*stop*/) {
  return OpenDiskFolder(place);
}

}  // namespace caravan::storage
