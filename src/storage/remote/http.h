#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "storage/remote/backend.h"

namespace caravan::storage {

struct HttpRequest {
  const char* method = "GET";
  std::string url;
  std::vector<std::string> headers;
  const Payload* body = nullptr;
};

struct HttpReply {
  int64_t status = 0;
  std::string body;
  std::string location;
  std::vector<std::string> cookies;  // Each `name=value`.
  bool wants_kerberos = false;
};

/// Keeps connections open between requests, and follows no redirect. Safe from any thread.
class Http {
 public:
  /// URLs of any other scheme are refused, so that a redirect cannot turn TLS off.
  explicit Http(std::string scheme) : scheme_(std::move(scheme)) {}

  [[nodiscard]] const std::string& scheme() const { return scheme_; }

  /// Throws as Attempt::Fail() does, unless there is a whole reply.
  HttpReply Send(Attempt& attempt, const HttpRequest& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle Borrow();

  std::string scheme_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace caravan::storage
