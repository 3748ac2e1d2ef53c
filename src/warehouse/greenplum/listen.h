#pragma once

// Which address the endpoint binds.

#include <string>
#include <string_view>

#include "warehouse/greenplum/endpoint/endpoint.h"

namespace caravan::greenplum {

/// Reads `10.0.0.5`, `10.0.0.5:8080`, `[::1]:8000-8100` or `:8080`. Throws Error(kUsage).
EndpointOptions ParseListen(std::string_view text);

/// This end's address of a connected socket; loopback if it is a Unix socket.
std::string LocalAddress(int socket);

/// The address that this machine would use to reach `host`; loopback if there is no way to it.
/// Nothing is sent.
std::string LocalAddressTowards(const std::string& host);

bool IsLoopback(std::string_view address);

}  // namespace caravan::greenplum
