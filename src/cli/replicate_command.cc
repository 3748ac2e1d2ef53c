#include "cli/commands.h"

namespace caravan::cli {

void AddReplicateCommands(CLI::App& /*app*/, Console& /*console*/) {}

}  // namespace caravan::cli
