#include "cli/commands.h"

namespace caravan::cli {

void AddRestoreCommand(CLI::App& /*app*/, Console& /*console*/) {}

}  // namespace caravan::cli
