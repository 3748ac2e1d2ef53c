#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace caravan::greenplum {

class Session;

struct EndpointOptions {
  std::string listen;       // An IPv4 or IPv6 address of this machine.
  uint16_t first_port = 0;  // 0 is any free port.
  uint16_t last_port = 0;   // If above `first_port`, the first free port of the range is taken.
  std::string advertise;    // The name or address that segments dial; `listen` if empty.
  /// For gpfdists: holds server.crt, server.key, and root.crt, which clients' certificates must
  /// come from. Empty for plain HTTP.
  std::filesystem::path tls_folder;
  /// How long a connection may take to name a live path.
  std::chrono::milliseconds greeting_timeout = std::chrono::seconds(30);
};

/// The HTTP server that segments call. It serves all of them from one thread of its own, and
/// answers only under the paths of its Feeds and Drains (see transfer.h), which it must outlive.
/// Each segment in each transfer takes one file descriptor.
class Endpoint {
 public:
  /// Listens on return. Throws Error if the options are wrong or the address cannot be bound.
  explicit Endpoint(const EndpointOptions& options);
  ~Endpoint();

  [[nodiscard]] uint16_t port() const;
  [[nodiscard]] bool uses_tls() const;
  /// "host:port", as segments dial it. Needs no escaping in a URL, or inside quotes in a shell.
  [[nodiscard]] const std::string& authority() const { return authority_; }

 private:
  friend class Transfer;
  class Server;

  /// Serves `session` under a new random path, which it returns.
  std::string Add(const std::shared_ptr<Session>& session);
  void Remove(const std::string& path);

  std::unique_ptr<Server> server_;
  std::string authority_;
};

}  // namespace caravan::greenplum
