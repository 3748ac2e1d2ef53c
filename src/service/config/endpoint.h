#pragma once

#include <string>

#include "service/config/section.h"
#include "service/endpoint.h"

namespace caravan::service {

/// From [serve] and the [[token]] entries. Refuses one that would be open to the network.
Endpoint ReadEndpoint(const Section& file);

/// For a client: it leaves out the tokens whose secrets are not at hand.
Endpoint ReadEndpoint(const std::string& path);

}  // namespace caravan::service
