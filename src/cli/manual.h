#pragma once

// What the program says of itself. Both are made from its own options, and so never stale.

#include "cli/commands.h"

namespace caravan::cli {

/// `completions SHELL`, and the hidden `reference`, which writes docs/commands.md.
void AddManualCommands(CLI::App& app);

}  // namespace caravan::cli
