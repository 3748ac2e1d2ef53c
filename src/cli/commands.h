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
void AddDoctorCommand(CLI::App& app, Console& console);
void AddGuardCommand(CLI::App& app, Console& console);
void AddDigestCommand(CLI::App& app, Console& console);
void AddAdviseCommand(CLI::App& app, Console& console);
void AddBenchCommand(CLI::App& app, Console& console);
void AddRebalanceCommand(CLI::App& app, Console& console);
/// serve and init.
void AddServeCommands(CLI::App& app, Console& console);
/// submit and jobs.
void AddClientCommands(CLI::App& app, Console& console);
void AddSparkCommand(CLI::App& app);
void AddSegmentCommand(CLI::App& app);

}  // namespace caravan::cli
