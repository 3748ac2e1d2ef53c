#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "service/api/message.h"

namespace caravan::service::api {

struct ListenerOptions {
  std::string host;   // An address of this machine, or a name for one.
  uint16_t port = 0;  // 0 is any free port.
  /// PEM files. Both, or neither for plain HTTP.
  std::string certificate;
  std::string key;

  size_t largest_body = 1 << 20;
  /// One more takes the place of the one that has been idle for longest, or else gets a 503.
  size_t most_connections = 512;
  /// For each of these: waiting for a request's head, reading its body, and sending the response.
  std::chrono::milliseconds patience = std::chrono::seconds(30);
};

/// Answers a whole request, on a thread of a pool. It may block, and must not throw.
using Work = std::function<Response(const Request&)>;
/// Looks at a request's head, and must neither block nor throw. A Response ends the request with
/// its body unread, so that a stranger can make the server hold next to nothing.
using Screen = std::function<std::variant<Response, Work>(const Request&)>;

/// An HTTP/1.1 server that knows nothing of what it serves. One thread does all I/O. Reads and
/// actions have a pool each, so that slow pages never hold up events.
class Listener {
 public:
  /// Listens on return. Throws Error if the address or the certificate cannot be used.
  Listener(const ListenerOptions& options, Screen screen);
  /// Answers the requests that are being worked on, and drops every other connection.
  ~Listener();

  /// `https://[::1]:8080`
  [[nodiscard]] std::string url() const;

  /// For new connections, if it has TLS. Throws Error, and then keeps the old certificate.
  void ReplaceCertificate(const std::string& certificate, const std::string& key);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace caravan::service::api
