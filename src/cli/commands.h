#pragma once

#include "cli/console.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class App;
}

namespace caravan::cli {

void AddCopyCommand(CLI::App& app, Console& console);
void AddVerifyCommand(CLI::App& app, Console& console);
void AddBackupCommand(CLI::App& app, Console& console);
void AddRestoreCommand(CLI::App& app, Console& console);
void AddReplicateCommands(CLI::App& app, Console& console);
void AddArchiveCommand(CLI::App& app, Console& console);
/// status, pause and resume.
void AddTargetCommands(CLI::App& app, Console& console);
/// versions, rebase and expire.
void AddStoreCommands(CLI::App& app, Console& console);
void AddSegmentCommand(CLI::App& app);

}  // namespace caravan::cli
