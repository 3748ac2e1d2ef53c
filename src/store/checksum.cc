#include "store/checksum.h"

#include <fmt/format.h>
#include <xxhash.h>

namespace caravan::store {
namespace {

std::string Hex(XXH128_hash_t hash) {
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

Checksum::Checksum() : state_(XXH3_createState()) { XXH3_128bits_reset(state_.get()); }

void Checksum::Add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Checksum::hex() const { return Hex(XXH3_128bits_digest(state_.get())); }

std::string Checksum::Of(std::string_view bytes) {
  return Hex(XXH3_128bits(bytes.data(), bytes.size()));
}

void Checksum::Free::operator()(XXH3_state_s* state) const noexcept { XXH3_freeState(state); }

}  // namespace caravan::store
