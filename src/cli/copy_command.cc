#include <CLI/CLI.hpp>
#include <map>

#include "cli/commands.h"
#include "cli/reports.h"
#include "cli/request_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "copy/copy.h"
#include "core/error.h"

namespace caravan::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  caravan copy postgresql://host/shop orders.parquet --table sales.orders
  caravan copy postgresql://host/shop shop/ --table 'sales.*' --format csv.gz
  caravan copy orders.csv postgresql://host/shop --into sales.orders --mode merge
  caravan copy postgresql://prod/shop postgresql://test/shop --exclude 'audit.*'
  caravan copy 'logs/*.parquet' - --where "status >= 500" --format jsonl
  caravan copy backups/ orders.parquet --table sales.orders --version 12
  caravan copy backups/ s3://second-site/backups)";

Mode ParseMode(const std::string& name) {
  const std::map<std::string, Mode> modes = {{"create", Mode::kCreate},
                                             {"append", Mode::kAppend},
                                             {"replace", Mode::kReplace},
                                             {"recreate", Mode::kRecreate},
                                             {"merge", Mode::kMerge}};
  if (const auto mode = modes.find(name); mode != modes.end()) return mode->second;
  throw Error(ErrorKind::kUsage, "there is no mode " + Excerpt(name),
              "use create, append, replace, recreate or merge");
}

void AddOptions(CLI::App& command, copy::CopyRequest& request) {
  command.option_defaults()->group("Which rows");
  command
      .add_option("--query", request.selection.query,
                  "The rows of this query; files are a table called t")
      ->type_name("SQL");

  command.option_defaults()->group("Writing");
  AddParsed(command, "--mode", "MODE",
            "create (the default: refuse what exists), append, replace, recreate or merge",
            [&request](const std::string& name) { request.mode = ParseMode(name); });
  command.add_flag("--truncate", request.load.truncate,
                   "Replace by TRUNCATE: faster, but a reader may see an empty table");
  auto* rejects =
      command
          .add_option("--rejects", request.rejects, "Set bad rows aside in this file, and go on")
          ->type_name("FILE");
  command.add_option("--max-rejects", request.max_rejects, "Fail if there are more than this")
      ->option_text("N")
      ->check(CLI::NonNegativeNumber)
      ->needs(rejects);
  command.add_flag("--dry-run", request.dry_run, "Show what would be copied, and change nothing");

  AddPlacementOptions(command, request.load);
  command.add_flag("--on-segments", request.on_segments,
                   "Have each Greenplum segment write or read Parquet on shared storage");
  AddSegmentProgram(command, request.segment_program);

  command.option_defaults()->group("Files");
  command
      .add_option("--compression", request.write.compression,
                  "zstd (the default), snappy, gzip, lz4 or none; zstd:9 sets a level")
      ->type_name("CODEC");
  AddParsed(command, "--file-size", "SIZE", "Write a folder of files of about this size",
            [&request](const std::string& text) { request.write.file_size = ParseSize(text); });
  AddNames(command, "--partition-by", request.write.partition_by,
           "Write a folder for each value, as Hive does");
}

void Run(copy::CopyRequest& request, const CommonOptions& options, Console& console) {
  const Limits limits = Settle(request, options);
  if (request.to == "-" && !request.dry_run) console.LeaveStdoutAlone();
  RunningJob running(limits, console);
  if (copy::IsMirroring(request, running.job())) {
    const auto mirrored = store::Mirror(request.from, request.to, request.dry_run, running.job());
    return PrintMirror(mirrored, request.dry_run, running.Finish(), running.job().notes(), console);
  }
  try {
    const auto tables = copy::Copy(request, running.job());
    PrintCopy(request, tables, running.Finish(), running.job().notes(), console);
  } catch (const Error& error) {
    const bool untouched =
        error.kind() == ErrorKind::kFailed || error.kind() == ErrorKind::kCancelled;
    if (untouched && request.to != "-") console.SetAftermath("nothing was written");
    throw;
  }
}

}  // namespace

void AddCopyCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<copy::CopyRequest>();
  const auto options = std::make_shared<CommonOptions>();
  CLI::App& command =
      *app.add_subcommand("copy", "Copy tables between databases and files, all or nothing");
  command
      .add_option("FROM", request->from,
                  "A postgresql:// URL, a file, a glob, a folder, a store, @name or -")
      ->required();
  command.add_option("TO", request->to, "The same")->required();
  AddRequestOptions(command, *request, *options, console);
  AddOptions(command, *request);
  SetExamples(command, kExamples);
  command.callback([request, options, &console] { Run(*request, *options, console); });
}

}  // namespace caravan::cli
