#include "cli/commands.h"

namespace caravan::cli {

void AddBackupCommand(CLI::App& /*app*/, Console& /*console*/) {}

}  // namespace caravan::cli
