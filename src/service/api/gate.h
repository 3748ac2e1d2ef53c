#pragma once

// Who may ask. The functions throw http::Refusal, whose message never quotes a token.

#include <string>

#include "service/api/message.h"
#include "service/endpoint.h"

namespace caravan::service::api {

struct Caller {
  std::string name;
  bool is_operator = false;
};

/// Keeps other sites' pages from using a visitor's browser to reach the service. Host must be an IP
/// address, localhost or a configured name, none of which a stranger's DNS can claim. Origin, if
/// there is one, must be the same as Host or have a configured name, and the action be sent as
/// JSON.
void CheckSite(const Request& request, const Endpoint& endpoint);

/// The time that it takes does not depend on how much of a token is right.
Caller Identify(const Request& request, const Endpoint& endpoint);

}  // namespace caravan::service::api
