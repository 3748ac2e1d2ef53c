#include "store/lease.h"

#include <fmt/format.h>

#include "core/sleep.h"
#include "store/documents.h"
#include "store/layout.h"

namespace caravan::store {
namespace {

std::string NameOf(const std::string& id) { return fmt::format("{}{}.json", kLeaseFolder, id); }

}  // namespace

Lease::Lease(storage::Folder& folder, Version reads)
    : folder_(folder), id_(RandomId()), reads_(reads) {
  Renew();
  renewer_ = std::jthread([this](const std::stop_token& done) {
    while (SleepUnlessStopped(std::chrono::minutes(5), done)) {
      try {
        Renew();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): there are eleven more tries.
      }
    }
  });
}

Lease::~Lease() {
  renewer_ = {};
  try {
    if (!abandoned_) Break(folder_, id_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it will lapse.
  }
}

std::unique_ptr<Lease> Lease::TryToRead(storage::Folder& folder, Version reads) {
  try {
    return std::make_unique<Lease>(folder, reads);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return nullptr;
  }
}

std::vector<Lease::Held> Lease::List(storage::Folder& folder) {
  std::vector<Held> leases;
  for (const auto& [name, size] : folder.List(kLeaseFolder, "")) {
    const auto bytes = name.ends_with(".json") ? folder.Read(name) : std::nullopt;
    if (bytes) leases.push_back(Decode<Held>(*bytes, Locate(folder, name)));
  }
  return leases;
}

void Lease::Break(storage::Folder& folder, const std::string& id) {
  if (id.find('/') == std::string::npos) folder.Remove(NameOf(id));
}

void Lease::Renew() { folder_.Overwrite(NameOf(id_), Encode(Held{id_, reads_, Now()})); }

}  // namespace caravan::store
