#pragma once

#include <memory>
#include <string>

namespace caravan::service {
class Service;
}

namespace caravan::service::api {

/// The service's face: the REST API, the metrics and the web page, served from threads of its own.
/// Tokens and host names are those of the service's configuration at the time of each request.
class Server {
 public:
  /// Listens on return. Throws Error if the address or the certificate cannot be used.
  /// `service` must outlive it.
  explicit Server(Service& service);
  /// Stops listening, and waits for the requests that have reached the service.
  ~Server();

  /// `http://127.0.0.1:8080`, with the real port if the configuration says 0.
  [[nodiscard]] std::string url() const;

  /// Reads the certificate again, for new connections. Throws Error, and keeps the old one.
  void Reload();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace caravan::service::api
