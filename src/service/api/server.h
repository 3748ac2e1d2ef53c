#pragma once

#include <memory>
#include <string>

namespace caravan::service {
class Log;
class Service;
}  // namespace caravan::service

namespace caravan::service::api {

class Listener;
class Router;

/// The service's face: the REST API, the metrics and the web page, served from threads of its own.
/// Tokens and host names are those of the service's configuration at the time of each request.
class Server {
 public:
  /// Listens on return. Throws Error if the address or the certificate cannot be used.
  /// Both arguments must outlive it.
  Server(Service& service, const Log& log);
  /// Stops listening, and waits for the requests that have reached the service.
  ~Server();

  /// `http://127.0.0.1:8080`, with the real port if the configuration says 0.
  [[nodiscard]] std::string url() const;

  /// Reads the certificate again, for new connections. Throws Error, and keeps the old one.
  void Reload();

 private:
  Service& service_;
  std::unique_ptr<Router> router_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace caravan::service::api
