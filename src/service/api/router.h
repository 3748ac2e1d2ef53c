#pragma once

#include <chrono>
#include <cstdint>
#include <variant>

#include "service/api/listener.h"
#include "service/api/routes.h"
#include "service/log.h"

namespace caravan::service::api {

/// Takes a request past the gate to its route, and turns each failure into a response.
class Router {
 public:
  Router(Service& service, const Log& log) : service_(service), log_(log) {}

  /// A Listener's Screen. Call it from one thread.
  std::variant<Response, Work> Screen(const Request& request);

 private:
  std::variant<Response, Work> Admit(const Request& request);
  [[nodiscard]] Response Answer(const Route& route, const Caller& caller,
                                const Request& request) const;
  /// At most one line a second, so that a stranger cannot fill the disk.
  void LogStranger(const Request& request, const std::string& reason);

  Service& service_;
  const Log& log_;
  std::chrono::steady_clock::time_point quiet_until_;
  int64_t unlogged_ = 0;
};

}  // namespace caravan::service::api
