#include "cli/program.h"

#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>

#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/manual.h"
#include "cli/signals.h"
#include "core/error.h"
#include "pg/url.h"

namespace caravan::cli {
namespace {

/// The parser quotes the arguments that it cannot place, and one of them may hold a password.
std::string WithoutSecrets(std::string message, std::span<char* const> arguments) {
  for (std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (!pg::MayHoldPassword(argument)) continue;
    if (argument.starts_with("--") && !value.empty()) argument = value;
    for (size_t at = 0; (at = message.find(argument, at)) != std::string::npos; at += 3) {
      message.replace(at, argument.size(), "***");
    }
  }
  return message;
}

/// Each segment that calls takes a descriptor.
void AllowManyFiles() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int RunProgram(int argc, char** argv) {
  // Arrow's usual allocator keeps some 50 MiB more resident, and is no faster here.
  setenv("ARROW_DEFAULT_MEMORY_POOL", "jemalloc", 0);
  UseInstalledFiles();
  BlockSignals();
  AllowManyFiles();
  Console console;
  const auto fail = [&](const Error& error) {
    console.PrintError(WithoutSecrets(error.what(), {argv + 1, argv + argc}), error.hint());
    return error.kind() == ErrorKind::kUsage ? kWrongUsage : kFailed;
  };
  CLI::App app("Moves, mirrors and watches the data of a Greenplum, Citus or PostgreSQL warehouse.",
               "caravan");
  try {
    app.set_version_flag("--version", "caravan " CARAVAN_VERSION);
    app.require_subcommand(0, 1);
    AddCopyCommand(app, console);
    AddVerifyCommand(app, console);
    AddBackupCommand(app, console);
    AddRestoreCommand(app, console);
    AddReplicateCommands(app, console);
    AddArchiveCommand(app, console);
    AddTargetCommands(app, console);
    AddStoreCommands(app, console);
    AddRebalanceCommand(app, console);
    AddDoctorCommand(app, console);
    AddGuardCommand(app, console);
    AddDigestCommand(app, console);
    AddAdviseCommand(app, console);
    AddBenchCommand(app, console);
    AddServeCommands(app, console);
    AddClientCommands(app, console);
    AddSparkCommand(app);
    AddSegmentCommand(app);
    AddManualCommands(app);
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return console.exit_code();
    std::cerr << app.help();
    return kWrongUsage;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const auto commands = app.get_subcommands();
    return fail(Error(
        ErrorKind::kUsage, error.what(),
        "see caravan " + (commands.empty() ? "" : commands.front()->get_name() + " ") + "--help"));
  } catch (const Error& error) {
    return fail(error);
  } catch (const std::exception& error) {
    return fail(Error(error.what()));
  }
}

}  // namespace caravan::cli
