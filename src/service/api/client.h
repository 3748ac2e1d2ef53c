#pragma once

#include <stop_token>
#include <string>

#include "core/error.h"
#include "service/api/message.h"
#include "storage/remote/http.h"

namespace caravan::service::api {

/// The service did not answer, or is too busy. The request may have arrived even so.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// Calls a service's API. Throws what the service says as an Error, which is kUsage for a request
/// that can never succeed.
class Client {
 public:
  /// `url` is `http://host:port`, or https, with any path that a proxy adds. `token` may be empty.
  Client(std::string url, const std::string& token, std::stop_token stop);

  /// `path` follows /api/v1.
  Json Get(const std::string& path);
  Json Post(const std::string& path, const Json& body);

 private:
  Json Send(storage::HttpRequest request);

  std::string url_;
  std::string authorization_;
  std::stop_token stop_;
  storage::Http http_;
};

}  // namespace caravan::service::api
