#include "cli/places.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <cstdlib>
#include <filesystem>

#include "core/error.h"
#include "pg/url.h"

namespace caravan::cli {
namespace {

std::string LookUp(const std::string& name, std::string config) {
  if (const char* const named = std::getenv("CARAVAN_CONFIG"); config.empty()) {
    config = named != nullptr ? named : "caravan.toml";
  }
  const std::string hint =
      fmt::format("{} needs [places] with a line {} = \"postgresql://…\"", config, name);
  if (!std::filesystem::exists(config)) {
    throw Error(ErrorKind::kUsage, fmt::format("there is no {} to look up @{} in", config, name),
                hint);
  }
  try {
    if (const auto place = toml::parse_file(config)["places"][name].value<std::string>()) {
      return *place;
    }
  } catch (const toml::parse_error& error) {
    // Its description may quote a password.
    throw Error(ErrorKind::kUsage, fmt::format("{}, line {}: this is not valid TOML", config,
                                               error.source().begin.line));
  }
  throw Error(ErrorKind::kUsage, fmt::format("{} has no place called {}", config, name), hint);
}

}  // namespace

std::string ResolvePlace(const std::string& place, const std::string& config) {
  std::error_code ignored;
  if (std::filesystem::exists(place, ignored)) return place;
  std::string resolved = place.starts_with('@') ? LookUp(place.substr(1), config) : place;
  const size_t scheme = resolved.find("://");
  if (!pg::IsDatabaseUrl(resolved) &&
      (scheme != std::string::npos || pg::MayHoldPassword(resolved))) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{} is not a kind of place that Caravan knows",
                            scheme == std::string::npos ? "that" : resolved.substr(0, scheme + 3)),
                "give a postgresql:// URL, a path, or - for standard input or output");
  }
  return resolved;
}

}  // namespace caravan::cli
