#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/archive_reports.h"
#include "cli/commands.h"
#include "cli/reports.h"
#include "cli/request_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "copy/stored_tables.h"
#include "copy/verify.h"

namespace caravan::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  caravan verify postgresql://prod/shop postgresql://standby/shop
  caravan verify postgresql://host/shop orders.parquet --table sales.orders
  caravan verify monday.csv tuesday.csv --key id
  caravan verify backups/
  caravan verify backups/ postgresql://standby/shop

Exits with 0 if all is well, and with 3 on a difference or damage.)";

void CheckAlone(const copy::Request& request, RunningJob& running, Console& console) {
  Job& job = running.job();
  if (archive::IsArchive(request.from, job)) return VerifyArchive(request.from, running, console);
  if (!copy::IsStore(request.from, job)) {
    throw Error(ErrorKind::kUsage, "only a store or an archive can be checked by itself",
                "name a second place to compare it with");
  }
  if (request.moment) throw Error(ErrorKind::kUsage, "a store is checked at all its versions");
  const auto checked =
      store::CheckStore(request.from, request.choice.tables, request.choice.excluded, job);
  PrintCheck(checked, running.Finish(), job.notes(), console);
  if (!checked.problems.empty()) console.ReportProblems();
}

}  // namespace

void AddVerifyCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<copy::Request>();
  const auto options = std::make_shared<CommonOptions>();
  CLI::App& command = *app.add_subcommand(
      "verify", "Check that two places hold the same rows, or that a store or an archive is whole");
  command
      .add_option("A", request->from,
                  "A postgresql:// URL, a file, a glob, a folder, a store, @name or -")
      ->required();
  command.add_option("B", request->to, "The same; leave it out to check a store by itself");
  AddRequestOptions(command, *request, *options, console);
  SetExamples(command, kExamples);
  command.callback([request, options, &console] {
    RunningJob running(Settle(*request, *options), console);
    if (request->to.empty()) return CheckAlone(*request, running, console);
    const auto comparisons = copy::Verify(*request, running.job());
    PrintVerify(comparisons, running.Finish(), running.job().notes(), console);
    if (!std::ranges::all_of(comparisons, &copy::Comparison::equal)) console.ReportProblems();
  });
}

}  // namespace caravan::cli
