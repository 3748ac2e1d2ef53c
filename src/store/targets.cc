#include "store/targets.h"

#include <fmt/format.h>

#include "store/checksum.h"
#include "store/documents.h"
#include "store/layout.h"

namespace caravan::store {
namespace {

std::string NameOf(const std::string& target) {
  return fmt::format("{}{}.json", kTargetFolder, Checksum::Of(target));
}

}  // namespace

void Register(const Store& store, const Registration& registration) {
  store.folder().Overwrite(NameOf(registration.target), Encode(registration));
}

std::vector<Registration> ListTargets(const Store& store) {
  std::vector<Registration> targets;
  for (const auto& [name, size] : store.folder().List(kTargetFolder, "")) {
    const auto bytes = name.ends_with(".json") ? store.folder().Read(name) : std::nullopt;
    if (bytes) targets.push_back(Decode<Registration>(*bytes, Locate(store.folder(), name)));
  }
  return targets;
}

bool Forget(const Store& store, const std::string& target) {
  const bool known = store.folder().Size(NameOf(target)).has_value();
  store.folder().Remove(NameOf(target));
  return known;
}

}  // namespace caravan::store
