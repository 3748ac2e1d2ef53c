#include "storage/remote/name_nodes.h"

#include <arrow/util/uri.h>
#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "storage/remote/kerberos.h"

namespace caravan::storage {
namespace {

using nlohmann::json;

constexpr const char* kAddressHint =
    "give the NameNode's web port: usually 9870 for webhdfs:// and 9871 for swebhdfs://";

/// Those that waiting does not cure. The others are about a node, a lease or a block.
constexpr auto kFinalExceptions = std::to_array<std::string_view>({
    "DSQuotaExceededException",
    "FileAlreadyExistsException",
    "FileNotFoundException",
    "HadoopIllegalArgumentException",
    "IllegalArgumentException",
    "InvalidPathException",
    "MaxDirectoryItemsExceededException",
    "NSQuotaExceededException",
    "ParentNotDirectoryException",
    "PathComponentTooLongException",
    "QuotaByStorageTypeExceededException",
    "SnapshotException",
    "UnsupportedOperationException",
});

std::string DefaultUser() {
  if (std::string user = EnvironmentVariable("HADOOP_USER_NAME"); !user.empty()) return user;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found);
  return found != nullptr ? found->pw_name : "";
}

/// A standby that is shown a token wraps its refusal in another exception.
bool IsStandby(const HdfsReply& reply) {
  return reply.exception == "StandbyException" ||
         reply.exception == "ObserverRetryOnActiveException" ||
         (reply.exception == "SecurityException" && reply.Mentions("StandbyException"));
}

bool RefusesToken(const HdfsReply& reply) {
  return reply.exception == "InvalidToken" ||
         (reply.exception == "SecurityException" && reply.Mentions("InvalidToken"));
}

std::string Target(const std::string& key, const std::string& query) {
  return fmt::format("/webhdfs/v1{}?{}", EncodePath(key), query);
}

}  // namespace

HdfsReply::HdfsReply(HttpReply reply) : http(std::move(reply)) {
  if (http.status < 400) return;
  const json body = json::parse(http.body, nullptr, /*allow_exceptions=*/false);
  const auto text = [&](const char* pointer) {
    const json::json_pointer at(pointer);
    return body.contains(at) && body[at].is_string() ? body[at].get<std::string>() : "";
  };
  exception = text("/RemoteException/exception");
  message = text("/RemoteException/message");
  message = message.substr(0, message.find('\n'));  // A stack trace follows.
}

bool HdfsReply::is_missing() const {
  return exception == "FileNotFoundException" ||
         (exception == "AccessControlException" && message.ends_with("(is not a directory)"));
}

void HdfsReply::Require() const {
  if (ok()) return;
  if (exception.empty()) {
    const std::string cause = fmt::format("the server answered with HTTP status {}", http.status);
    // Two threads' Kerberos tokens of one microsecond look like a replay.
    if (http.status >= 500 || http.status == 429 || http.body.find("replay") != std::string::npos) {
      throw Transient(cause, /*answered=*/true);
    }
    if (http.status != 401 && http.status != 403) throw Error(cause, kAddressHint);
    throw Error(cause,
                "check that this is the NameNode's web port; and with Kerberos the principal, the "
                "NameNode's name and the clocks");
  }
  const std::string cause = fmt::format("{} ({})", message.substr(0, 500), exception);
  if (exception.ends_with("AccessControlException") || exception == "AuthorizationException" ||
      (exception == "SecurityException" && !RefusesToken(*this))) {
    throw Denied(cause,
                 "the user is the Kerberos principal, or else the URL's or HADOOP_USER_NAME");
  }
  if (std::ranges::count(kFinalExceptions, exception) > 0) throw Error(cause);
  throw Transient(cause, /*answered=*/true);
}

json HdfsReply::Member(const char* name) const {
  Require();
  json body = json::parse(http.body, nullptr, /*allow_exceptions=*/false);
  if (!body.contains(name)) throw Error("the server's reply is not one of WebHDFS's", kAddressHint);
  return std::move(body[name]);
}

NameNodes::NameNodes(const Url& url) : http_(url.scheme == "swebhdfs" ? "https" : "http") {
  const size_t at = url.authority.rfind('@');
  user_ = at == std::string::npos ? DefaultUser() : url.authority.substr(0, at);
  const std::string hosts = url.authority.substr(at + 1);
  for (const auto host : std::views::split(hosts, ',')) {
    std::string address(host.begin(), host.end());
    if (address.ends_with(']') || address.find(':') == std::string::npos) {
      address += http_.scheme() == "https" ? ":9871" : ":9870";
    }
    nodes_.push_back({std::move(address)});
  }
}

HdfsReply NameNodes::AskNode(Attempt& attempt, Node& node, const char* method,
                             const std::string& target, bool has_token) {
  const std::string url = fmt::format("{}://{}{}", http_.scheme(), node.address, target);
  HttpRequest request{method, url};
  if (const std::scoped_lock lock(mutex_); !has_token) {
    if (!node.cookie.empty()) request.headers = {"Cookie: " + node.cookie};
    if (!uses_kerberos_ && !user_.empty())
      request.url += "&user.name=" + arrow::util::UriEscape(user_);
  }
  HttpReply reply = http_.Send(attempt, request);
  if (!reply.wants_kerberos) return HdfsReply(std::move(reply));

  const std::string token = NegotiateToken(node.address.substr(0, node.address.rfind(':')));
  reply = http_.Send(attempt, {method, url, {"Authorization: Negotiate " + token}});
  const std::scoped_lock lock(mutex_);
  uses_kerberos_ = true;
  for (const std::string& cookie : reply.cookies) {
    if (cookie.starts_with("hadoop.auth=")) node.cookie = cookie;
  }
  return HdfsReply(std::move(reply));
}

HdfsReply NameNodes::AskActive(Attempt& attempt, const char* method, const std::string& target,
                               bool has_token) {
  std::unique_lock lock(mutex_);
  const size_t chosen = active_;
  lock.unlock();
  try {
    HdfsReply reply = AskNode(attempt, nodes_[chosen], method, target, has_token);
    if (IsStandby(reply)) {
      throw Transient(fmt::format("the NameNode {} is on standby{}", nodes_[chosen].address,
                                  nodes_.size() == 1 ? ", and the URL names no other" : ""),
                      /*answered=*/nodes_.size() > 1);
    }
    // One that is still starting, or a gateway to one that is dead.
    if (reply.exception == "RetriableException" || reply.http.status > 500) reply.Require();
    return reply;
  } catch (const Transient&) {
    lock.lock();
    active_ = (chosen + 1) % nodes_.size();
    throw;
  }
}

HdfsReply NameNodes::Ask(Attempt& attempt, const char* method, const std::string& key,
                         const std::string& query) {
  return AskActive(attempt, method, Target(key, query), /*has_token=*/false);
}

/// Without one, the NameNode would make a token for each redirect, and keep it for a day.
std::string NameNodes::DelegationToken(Attempt& attempt) {
  const auto now = std::chrono::steady_clock::now();
  if (const std::scoped_lock lock(mutex_); !uses_kerberos_ || now < token_due_) return token_;
  const json token = Ask(attempt, "GET", "", "op=GETDELEGATIONTOKEN").Member("Token");
  const std::scoped_lock lock(mutex_);
  token_ = token.is_object() ? token.value("urlString", "") : "";
  token_due_ = now + std::chrono::hours(1);
  return token_;
}

HdfsReply NameNodes::Transfer(Attempt& attempt, const std::string& key, const std::string& query,
                              const Payload* body) {
  const char* const method = body != nullptr ? "PUT" : "GET";
  const std::string token = DelegationToken(attempt);
  const std::string target = Target(key, token.empty() ? query : query + "&delegation=" + token);
  HdfsReply reply = AskActive(attempt, method, target, !token.empty());
  if (reply.http.status == 307) {
    reply = HdfsReply(http_.Send(
        attempt, {method, reply.http.location, {"Content-Type: application/octet-stream"}, body}));
  } else if (reply.ok() && (body != nullptr || !reply.http.body.empty())) {
    throw Error("the server did not redirect to a DataNode", kAddressHint);
  }
  if (RefusesToken(reply)) {
    const std::scoped_lock lock(mutex_);
    token_due_ = {};
  }
  return reply;
}

std::string EncodePath(std::string_view key) {
  std::string path;
  for (const auto step : std::views::split(key, '/')) {
    path += '/' + arrow::util::UriEscape({step.begin(), step.end()});
  }
  return path.empty() ? "/" : path;
}

}  // namespace caravan::storage
