#include "cli/commands.h"

namespace caravan::cli {

void AddArchiveCommand(CLI::App& /*app*/, Console& /*console*/) {}

}  // namespace caravan::cli
