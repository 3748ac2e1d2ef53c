#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace caravan::service {

struct Token {
  std::string name;  // For the log.
  std::string secret;
  bool is_operator = false;  // Otherwise it may only read.
};

/// Where the API listens, and who may call it: the [serve] table and the [[token]] entries.
struct Endpoint {
  std::string host = "127.0.0.1";  // An IP address, with no brackets.
  uint16_t port = 8080;            // 0 for any free one.
  std::string tls_certificate;     // Paths of PEM files: both or neither.
  std::string tls_key;
  /// Empty only if the file says `no_token = true`, and `host` is loopback: anyone then operates.
  std::vector<Token> tokens;
  /// Other names by which clients reach it, in lower case and with no port.
  std::vector<std::string> hosts;
};

}  // namespace caravan::service
