#pragma once

#include <string>

namespace caravan::health {

struct Server;

/// For Greenplum.
bool AreGroupsOn(Server& server);

/// Whether other sessions hold every slot of this resource group. Whatever asks for one
/// more waits, and lock_timeout does not end that.
bool IsGroupFull(Server& server, const std::string& group);

/// Has the session bypass its resource group if that is full, and only then, since a statement that
/// bypasses gets little memory.
void BypassGroupIfFull(Server& server);

}  // namespace caravan::health
