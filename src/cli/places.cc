#include "cli/places.h"

#include <fmt/format.h>

#include <filesystem>

#include "core/error.h"
#include "service/config/places.h"
#include "storage/storage.h"

namespace caravan::cli {
namespace {

std::string LookUp(const std::string& name, const std::string& config) {
  const std::string hint =
      fmt::format("{} needs [places] with a line {} = \"postgresql://…\"", config, name);
  if (!std::filesystem::exists(config)) {
    throw Error(ErrorKind::kUsage, fmt::format("there is no {} to look up @{} in", config, name),
                hint);
  }
  const service::Section places = service::Section::Load(config).Child("places");
  if (places.Has(name)) return service::ReadPlace(places, name);
  throw Error(ErrorKind::kUsage, fmt::format("{} has no place called {}", config, name), hint);
}

}  // namespace

std::string ResolvePlace(const std::string& place, const std::string& config) {
  std::error_code ignored;
  if (!storage::IsRemote(place) && std::filesystem::exists(place, ignored)) return place;
  std::string resolved =
      place.starts_with('@') ? LookUp(place.substr(1), service::ConfigPath(config)) : place;
  service::RequireKnownKind(resolved);
  return resolved;
}

}  // namespace caravan::cli
