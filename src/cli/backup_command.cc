#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "backup/backup.h"
#include "cli/backup_report.h"
#include "cli/commands.h"
#include "cli/common_options.h"
#include "cli/diff_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/error.h"
#include "store/compaction.h"

namespace caravan::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  caravan backup postgresql://host/shop /backups/shop
  caravan backup @prod s3://backups/shop --table 'sales.*' --exclude 'sales.tmp_*'
  caravan backup @prod @store --table sales.orders --partition sales.orders_2026_01
  caravan backup @prod @store --table sales.orders --key id --diff-table diffs.orders \
      --diff-column processed_dttm --diff-value '2026-01-31 04:05:06')";

void AddOptions(CLI::App& command, backup::Request& request) {
  AddTableChoice(command, request.choice);
  command.get_option("--table")->description(
      "A table or a pattern such as 'sales.*'; all if there is none");
  AddList(command, "--partition", request.partitions, "TABLE",
          "Read just these partitions of their table, and reuse the others");
  AddNames(command, "--key", request.key,
           "What a diff deletes by, or what to compare a table by if it has no primary key");

  command.option_defaults()->group("Writing");
  command.add_flag("--full", request.full, "Take snapshots, with no reuse and no comparing")
      ->excludes("--partition");
  command.add_flag("--take-over", request.take_over,
                   "Become the source of tables that the store has from elsewhere");
  command
      .add_option("--max-chain", request.max_chain,
                  fmt::format("Rebase a table past this many change sets; by default {}",
                              request.max_chain))
      ->option_text("N")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("--dry-run", request.dry_run, "Show what would be read, and change nothing");

  AddAccessOptions(command, request.access);
  command
      .add_flag("--on-segments", request.on_segments,
                "Have each Greenplum segment write to the store, on shared storage")
      ->excludes("--route");
  AddSegmentProgram(command, request.segment_program);
  AddDiffOptions(command, request.diff).excludes("--partition", "--on-segments");
}

std::string ListFailures(const std::vector<backup::Outcome::Left>& failed) {
  std::string text;
  for (const auto& [name, why] : failed) {
    text += fmt::format("{}{} was not backed up: {}", text.empty() ? "" : "\n", name, why);
  }
  return text;
}

void Run(backup::Request request, const CommonOptions& options, Console& console) {
  request.database = options.Resolve(request.database);
  request.store = options.Resolve(request.store);
  RunningJob running(options.Settle(), console);
  backup::Outcome outcome;
  try {
    outcome = backup::Backup(request, running.job());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kFailed || error.kind() == ErrorKind::kCancelled) {
      console.SetAftermath("nothing was committed");
    }
    throw;
  }
  const std::string failures = ListFailures(outcome.failed);
  PrintBackup(outcome, request.dry_run, running.Finish(), failures, running.job().notes(), console);
  if (failures.empty()) return;
  console.json = false;  // The one document has been printed.
  if (outcome.committed)
    console.SetAftermath(fmt::format("the rest is in version {}", outcome.version));
  throw Error(failures);
}

}  // namespace

void AddBackupCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<backup::Request>();
  request->max_chain = store::kDefaultMaxChain;
  const auto options = std::make_shared<CommonOptions>();
  options->limits.memory = int64_t{512} << 20;
  CLI::App& command =
      *app.add_subcommand("backup", "Add a version of a database's tables to a store");
  command.add_option("DB", request->database, "A postgresql:// URL or @name")->required();
  command
      .add_option("STORE", request->store, "A folder, on disk, S3 or HDFS; made if it is missing")
      ->required();
  AddOptions(command, *request);
  options->AddTo(command, console);
  options->AddLimits(command);
  SetExamples(command, kExamples);
  command.callback([request, options, &console] { Run(*request, *options, console); });
}

}  // namespace caravan::cli
