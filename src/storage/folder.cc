#include "storage/folder.h"

#include "storage/posix.h"
#include "storage/remote/places.h"

namespace caravan::storage {

std::unique_ptr<Folder> Folder::Open(const std::string& place, std::stop_token stop) {
  if (IsRemote(place)) return remote::OpenFolder(place, stop);
  RequirePath(place);
  return OpenDiskFolder(place);
}

}  // namespace caravan::storage
