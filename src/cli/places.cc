#include "cli/places.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <cstdlib>
#include <filesystem>

#include "core/error.h"
#include "pg/url.h"
#include "storage/storage.h"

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

/// Hadoop's own spellings, which need its Java client.
void RefuseHadoopUrl(std::string_view place) {
  if (place.starts_with("hdfs://")) {
    throw Error(ErrorKind::kUsage, "Caravan reaches HDFS through WebHDFS, and not as hdfs://",
                "write webhdfs://namenode:9870/path, or swebhdfs://namenode:9871/path for TLS; "
                "with two NameNodes, webhdfs://first:9870,second:9870/path");
  }
  if (place.starts_with("s3a://") || place.starts_with("s3n://")) {
    throw Error(ErrorKind::kUsage, fmt::format("{} is Hadoop's name for S3", place.substr(0, 6)),
                "write s3://bucket/path; a server other than AWS goes in AWS_ENDPOINT_URL");
  }
}

}  // namespace

std::string ResolvePlace(const std::string& place, const std::string& config) {
  std::error_code ignored;
  if (!storage::IsRemote(place) && std::filesystem::exists(place, ignored)) return place;
  std::string resolved = place.starts_with('@') ? LookUp(place.substr(1), config) : place;
  RefuseHadoopUrl(resolved);
  if (storage::IsRemote(resolved)) {
    storage::CheckUrl(resolved);
    return resolved;
  }
  if (resolved.starts_with("kafka://")) return resolved;
  const size_t scheme = resolved.find("://");
  if (!pg::IsDatabaseUrl(resolved) &&
      (scheme != std::string::npos || pg::MayHoldPassword(resolved))) {
    throw Error(
        ErrorKind::kUsage,
        fmt::format("{} is not a kind of place that Caravan knows",
                    scheme == std::string::npos ? "that" : resolved.substr(0, scheme + 3)),
        "give a postgresql://, s3:// or webhdfs:// URL, a path, or - for standard input or output");
  }
  return resolved;
}

}  // namespace caravan::cli
