#include "storage/remote/url.h"

#include <fmt/format.h>

#include <ranges>

#include "core/error.h"

namespace caravan::storage {
namespace {

constexpr auto kNone = std::string_view::npos;

/// Whether it is `host`, `host:port` or the same with `[an IPv6 address]`.
bool IsHost(std::string_view text) {
  const size_t end = text.starts_with('[') ? text.find(']') + 1 : text.find(':');
  const std::string_view name = text.substr(0, end);
  const std::string_view port = text.substr(name.size());
  return !name.empty() && name.find_first_of(" #%*?@\\") == kNone &&
         (port.empty() ||
          (port[0] == ':' && port.size() > 1 && port.find_first_not_of("0123456789", 1) == kNone));
}

void CheckNameNodes(const Url& url) {
  const size_t at = url.authority.rfind('@');
  const std::string hosts = url.authority.substr(at + 1);
  bool valid = !hosts.empty() && (at == kNone || url.authority.find(':') > at);
  for (const auto host : std::views::split(hosts, ',')) valid &= IsHost({host.begin(), host.end()});
  if (valid) return;
  throw Error(ErrorKind::kUsage, fmt::format("the {}:// URL is malformed", url.scheme),
              fmt::format("write {}://[user@]host:port[,host:port]/path; it takes no password",
                          url.scheme));
}

void CheckBucket(const Url& url) {
  if (!url.authority.empty() && url.authority.find_first_of(" #%*:?@[\\") == kNone) return;
  throw Error(ErrorKind::kUsage, "the s3:// URL does not start with a bucket's name",
              "write s3://bucket/path; the server goes in AWS_ENDPOINT_URL, and the keys in "
              "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

}  // namespace

Url Url::Parse(std::string_view text) {
  Url url{std::string(text.substr(0, text.find(':')))};
  text.remove_prefix(url.root().size());
  url.authority = text.substr(0, text.find('/'));
  url.scheme == "s3" ? CheckBucket(url) : CheckNameNodes(url);
  for (const auto part : std::views::split(text.substr(url.authority.size()), '/')) {
    const std::string_view step(part.begin(), part.end());
    if (step == "." || step == "..") {
      throw Error(ErrorKind::kUsage, fmt::format("a path in {} cannot have . or ..", url.root()));
    }
    url.key = JoinKeys(url.key, step);
  }
  return url;
}

std::string JoinKeys(std::string_view folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string ParentKey(std::string_view key) {
  const size_t slash = key.rfind('/');
  return std::string(key.substr(0, slash == kNone ? 0 : slash));
}

}  // namespace caravan::storage
