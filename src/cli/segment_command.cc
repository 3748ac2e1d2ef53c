#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "copy/segment_jobs.h"
#include "copy/segment_program.h"

namespace caravan::cli {
namespace {

struct SegmentOptions {
  std::string verb;
  std::string job;
  int segment = 0;
  int segments = 0;
};

void Run(const SegmentOptions& options) {
  // There is nothing to clear up, so a signal may simply end the process.
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  const auto fail = [](const Error& error) {
    std::cerr << copy::PackError(error);
    std::_Exit(kFailed);
  };
  try {
    if (options.verb == "write") {
      copy::WriteOnSegment(options.job, options.segment);
    } else if (options.verb == "store") {
      copy::StoreOnSegment(options.job, options.segment);
    } else {
      copy::ReadOnSegment(options.job, options.segment, options.segments);
    }
  } catch (const Error& error) {
    fail(error);
  } catch (const std::exception& error) {
    fail(Error(error.what()));
  }
}

}  // namespace

void AddSegmentCommand(CLI::App& app) {
  const auto options = std::make_shared<SegmentOptions>();
  CLI::App& command = *app.add_subcommand("segment", "What a segment runs for --on-segments");
  command.group("");
  command.add_option("VERB", options->verb)
      ->required()
      ->check(CLI::IsMember({"write", "store", "read"}));
  command.add_option("JOB", options->job)->required();
  command.add_option("SEGMENT", options->segment)->required();
  command.add_option("SEGMENTS", options->segments)->required()->check(CLI::Range(1, 100000));
  command.callback([options] { Run(*options); });
}

}  // namespace caravan::cli
