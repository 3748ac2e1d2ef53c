#include "store/blobs.h"

#include <algorithm>

#include "store/checksum.h"
#include "store/definitions.h"
#include "store/layout.h"

namespace caravan::store {

std::string Blobs::Read(const Blob& blob) {
  auto pack = packs_.Find(blob.path);
  if (!pack) {
    auto bytes = folder_.Read(blob.path);
    if (!bytes) throw Damage(Locate(folder_, blob.path) + " is missing");
    const size_t size = bytes->size();
    pack = packs_.Put(blob.path, std::move(*bytes), size);
  }
  std::string bytes = pack->substr(std::min<size_t>(blob.offset, pack->size()), blob.bytes);
  if (Checksum::Of(bytes) == blob.checksum) return bytes;
  throw Damage(Locate(folder_, blob.path) + " is damaged: its checksum is wrong");
}

Table Blobs::ReadTable(const Blob& blob) {
  if (const auto table = tables_.Find(blob.checksum)) return *table;
  return *tables_.Put(blob.checksum, UnpackTable(Read(blob)), blob.bytes);
}

}  // namespace caravan::store
