#include "cli/commands.h"

namespace caravan::cli {

void AddTargetCommands(CLI::App& /*app*/, Console& /*console*/) {}

}  // namespace caravan::cli
