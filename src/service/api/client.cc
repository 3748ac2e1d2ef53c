#include "service/api/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/job.h"
#include "core/names.h"

namespace caravan::service::api {
namespace {

std::string SchemeOf(const std::string& url) {
  // It is not quoted, since it may hold a password.
  if ((!url.starts_with("http://") && !url.starts_with("https://")) ||
      url.find_first_of("@?#") != std::string::npos) {
    throw Error(ErrorKind::kUsage, "the service's URL must look like https://host:8080",
                "a token goes in CARAVAN_TOKEN");
  }
  return url.substr(0, url.find(':'));
}

}  // namespace

Client::Client(std::string url, const std::string& token, std::stop_token stop)
    : url_(std::move(url)),
      authorization_(Clause("Authorization: Bearer {}", Trim(token))),
      stop_(std::move(stop)),
      http_(SchemeOf(url_)) {
  while (url_.ends_with('/')) url_.pop_back();
  if (std::ranges::any_of(authorization_, [](unsigned char c) { return c < ' '; })) {
    throw Error(ErrorKind::kUsage, "the token has a line break or another control character");
  }
}

Json Client::Get(const std::string& path) { return Send({.url = url_ + "/api/v1" + path}); }

Json Client::Post(const std::string& path, const Json& body) {
  std::string text;
  try {
    text = body.dump();
  } catch (const Json::type_error&) {
    throw Error(ErrorKind::kUsage, "an argument is not UTF-8");
  }
  const auto payload = storage::Payload::Of(text);
  return Send({"POST", url_ + "/api/v1" + path, {"Content-Type: application/json"}, &payload});
}

Json Client::Send(storage::HttpRequest request) {
  if (!authorization_.empty()) request.headers.push_back(authorization_);
  storage::HttpReply reply;
  try {
    storage::Attempt attempt(stop_, false);
    reply = http_.Send(attempt, request);
  } catch (const storage::Transient& failure) {
    ThrowIfStopped(stop_);
    throw Unavailable(failure.what(), "check the address, and that `caravan serve` is running");
  }

  Json document = Json::parse(reply.body, nullptr, false);
  if (reply.status / 100 == 2 && document.is_object()) return document;
  const auto said = [&](const char* key, const std::string& otherwise) {
    return document.contains(key) && document[key].is_string() ? document[key].get<std::string>()
                                                               : otherwise;
  };
  const std::string message =
      said("error", fmt::format("{} answers with status {}, not as Caravan", url_, reply.status));
  if (reply.status == 401) throw Error(message, "put a token of the service in CARAVAN_TOKEN");
  if (reply.status >= 502) throw Unavailable(message, said("hint", ""));
  throw Error(reply.status == 400 ? ErrorKind::kUsage : ErrorKind::kFailed, message,
              said("hint", ""));
}

}  // namespace caravan::service::api
