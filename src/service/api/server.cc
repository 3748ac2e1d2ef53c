#include "service/api/server.h"

#include "service/api/listener.h"
#include "service/api/router.h"
#include "service/service.h"

namespace caravan::service::api {

Server::Server(Service& service, const Log& log)
    : service_(service), router_(std::make_unique<Router>(service, log)) {
  const auto endpoint = service.endpoint();
  listener_ = std::make_unique<Listener>(
      ListenerOptions{endpoint->host, endpoint->port, endpoint->tls_certificate, endpoint->tls_key},
      [this](const Request& request) { return router_->Screen(request); });
}

Server::~Server() = default;

std::string Server::url() const { return listener_->url(); }

void Server::Reload() {
  const auto endpoint = service_.endpoint();
  listener_->ReplaceCertificate(endpoint->tls_certificate, endpoint->tls_key);
}

}  // namespace caravan::service::api
