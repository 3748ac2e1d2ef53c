#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "service/api/gate.h"
#include "service/api/message.h"
#include "service/api/parameters.h"
#include "service/service.h"

namespace caravan::service::api {

struct Call {
  Service& service;
  Caller caller;                  // Has no name on a public route.
  std::vector<std::string> path;  // What stands for each {…} of the route's.
  Parameters given;
};

/// One operation of openapi.json.
struct Route {
  enum class Access : std::uint8_t { kPublic, kReader, kOperator };

  std::string_view method;
  std::string_view path;
  Access access;
  Response (*answer)(const Call&);
  Parameters::Names parameters;  // In the query of a GET, and otherwise in the body.
};

std::span<const Route> Routes();

}  // namespace caravan::service::api
