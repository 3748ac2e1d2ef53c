#pragma once

namespace caravan::cli {

/// For a server, to which SIGHUP means "reload" even under nohup. Call it before any thread starts.
void TakeHangUps();

/// False for Ctrl-C or SIGTERM, after which a second one ends the process at once.
bool WaitForHangUp();

}  // namespace caravan::cli
