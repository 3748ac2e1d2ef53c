#pragma once

#include <string>

#include "cli/console.h"
#include "copy/request.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class App;
}

namespace caravan::cli {

void AddCopyCommand(CLI::App& app, Console& console);
void AddVerifyCommand(CLI::App& app, Console& console);
void AddSegmentCommand(CLI::App& app);

/// The options of every command that moves rows.
struct CommonOptions {
  Limits limits{.jobs = 0};
  std::string config;

  void AddTo(CLI::App& command, copy::Request& request, Console& console);
  /// After parsing: looks up named places, and returns the limits with their defaults.
  Limits Settle(copy::Request& request) const;
};

}  // namespace caravan::cli
