#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/signals.h"
#include "spark/serve.h"

namespace caravan::cli {
namespace {

void Run() {
  // Ctrl-C in a Spark shell is for the shell, which closes the input of whatever it gives up.
  setsid();
  Job job({.memory = 128 << 20});
  const CancelOnSignal signals(job);
  if (!spark::Serve(job)) std::_Exit(kFailed);  // The jar has been told why.
}

}  // namespace

void AddSparkCommand(CLI::App& app) {
  app.add_subcommand("spark", "What the Spark connector's jar runs")->group("")->callback(Run);
}

}  // namespace caravan::cli
