#include "storage/folder.h"

#include "storage/posix.h"
#include "storage/remote/places.h"

namespace caravan::storage {

// NOLINTNEXTLINE(performance-unnecessary-value-param): a token is as cheap as a pointer.
std::unique_ptr<Folder> Folder::Open(const std::string& place, std::stop_token stop) {
  if (IsRemote(place)) return remote::OpenFolder(place, stop);
  RequirePath(place);
  return OpenDiskFolder(place);
}

}  // namespace caravan::storage
