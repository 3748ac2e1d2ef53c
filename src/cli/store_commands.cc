#include "cli/commands.h"

namespace caravan::cli {

void AddStoreCommands(CLI::App& /*app*/, Console& /*console*/) {}

}  // namespace caravan::cli
