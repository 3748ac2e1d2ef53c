#include "service/config/places.h"

#include <fmt/format.h>

#include <cstdlib>

#include "core/error.h"
#include "pg/url.h"
#include "storage/storage.h"

namespace caravan::service {
namespace {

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

std::string ConfigPath(const std::string& given) {
  if (!given.empty()) return given;
  const char* const named = std::getenv("CARAVAN_CONFIG");
  return named != nullptr ? named : "caravan.toml";
}

std::string ReadPlace(const Section& places, const std::string& name) {
  if (!places.HasTable(name)) return places.Require(name);
  const Section secret = places.Child(name);
  secret.Allow({"env", "file"});
  if (const auto place = secret.Secret("env", "file")) return *place;
  places.Fail(name, name + R"( needs env = "NAME" or file = "PATH")");
}

void RequireKnownKind(const std::string& place) {
  RefuseHadoopUrl(place);
  if (storage::IsRemote(place)) return storage::CheckUrl(place);
  if (place.starts_with("kafka://") || pg::IsDatabaseUrl(place)) return;
  const size_t scheme = place.find("://");
  if (scheme == std::string::npos && !pg::MayHoldPassword(place)) return;
  throw Error(
      ErrorKind::kUsage,
      fmt::format("{} is not a kind of place that Caravan knows",
                  scheme == std::string::npos ? "that" : place.substr(0, scheme + 3)),
      "give a postgresql://, s3:// or webhdfs:// URL, a path, or - for standard input or output");
}

}  // namespace caravan::service
