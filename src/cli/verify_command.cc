#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/commands.h"
#include "cli/reports.h"
#include "cli/request_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "copy/verify.h"

namespace caravan::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  caravan verify postgresql://prod/shop postgresql://standby/shop
  caravan verify postgresql://host/shop orders.parquet --table sales.orders
  caravan verify monday.csv tuesday.csv --key id

Exits with 0 if they are equal, and with 3 if they differ.)";

}  // namespace

void AddVerifyCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<copy::Request>();
  const auto options = std::make_shared<CommonOptions>();
  CLI::App& command = *app.add_subcommand("verify", "Check that two places hold the same rows");
  command
      .add_option("A", request->from, "A postgresql:// URL, a file, a glob, a folder, @name or -")
      ->required();
  command.add_option("B", request->to, "The same")->required();
  AddRequestOptions(command, *request, *options, console);
  SetExamples(command, kExamples);
  command.callback([request, options, &console] {
    RunningJob running(Settle(*request, *options), console);
    const auto comparisons = copy::Verify(*request, running.job());
    PrintVerify(comparisons, running.Finish(), running.job().notes(), console);
    if (!std::ranges::all_of(comparisons, &copy::Comparison::equal)) console.ReportProblems();
  });
}

}  // namespace caravan::cli
