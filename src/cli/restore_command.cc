#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/common_options.h"
#include "cli/kafka_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "follow/restore.h"
#include "kafka/address.h"
#include "replicate/kafka/target.h"

namespace caravan::cli {
namespace {

using follow::Standing;

constexpr const char* kExamples = R"(Examples:
  caravan restore /backups/shop postgresql://standby/shop
  caravan restore /backups/shop @test --table sales.orders --at '2026-01-31 04:00' --into orders_then
  caravan restore s3://backups/shop @standby --follow --pause '01:00-06:00 Europe/Berlin'
  caravan restore s3://backups/shop @standby --promote

Exits with 1 if a table is held or has failed, and with 3 if one is left pinned or paused.)";

void AddTablespace(const std::string& text, warehouse::LoadOptions& load) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    throw Error(ErrorKind::kUsage, fmt::format("--tablespace: {} is not OLD=NEW", Excerpt(text)));
  }
  load.tablespaces[text.substr(0, equals)] = text.substr(equals + 1);
}

void AddOptions(CLI::App& command, follow::RestoreRequest& request,
                std::vector<std::string>& tablespaces) {
  follow::DatabaseOptions& options = request.options;
  AddTableChoice(command, options.choice);
  AddMomentOptions(command, request.moment);

  command.option_defaults()->group("Writing");
  command.add_option("--into", options.into, "The table's name at the target")->type_name("TABLE");
  command.add_option("--into-schema", options.into_schema, "The tables' schema at the target")
      ->type_name("SCHEMA");
  AddParsed(command, "--mode", "MODE",
            "replace: overwrite a table that is unmarked, written to or further on",
            [&options](const std::string& mode) {
              options.replace = mode == "replace";
              if (options.replace || mode == "create") return;
              throw Error(ErrorKind::kUsage, "restore has no mode " + Excerpt(mode),
                          "use replace, or leave --mode out");
            });
  command.add_flag("--adopt", options.adopt, "Mark a table whose rows are already the store's");
  command.add_flag("--repair", options.repair,
                   "Make a table anew that is missing or no longer matches its definition");
  command.add_flag("--apply-drops", options.apply_drops,
                   "Drop the tables and columns that the source has dropped");
  command.add_flag("--land-diffs", options.land_diffs,
                   "Also add each diff's rows to the target's own diff table");
  AddList(command, "--tablespace", tablespaces, "OLD=NEW", "Use another tablespace");
  command.add_flag("--no-owner", options.load.no_owner,
                   "Let the role that restores own everything");
  command.add_flag("--no-grants", options.load.no_grants, "Leave the source's grants out");
  command.add_flag("--dry-run", options.dry_run, "Show what would be done, and change nothing");

  command.option_defaults()->group("Standbys");
  command.add_flag("--follow", request.follows, "Apply each new version, until stopped")
      ->excludes("--version", "--at", "--dry-run");
  AddList(command, "--pause", request.following.pauses, "WINDOW",
          "Apply nothing in these hours of each day, such as '01:00-06:00 Europe/Berlin'");
  command.get_option("--pause")->needs("--follow");
  command
      .add_flag("--promote", request.promotes,
                "Catch up, and then let no follower write to this database again")
      ->excludes("--follow", "--mode", "--adopt");
  AddAccessOptions(command, options.access);
  AddPlacementOptions(command, options.load);
}

void SendToKafka(const CLI::App& command, const std::string& config,
                 follow::RestoreRequest& request) {
  for (const std::string name : {"--into", "--into-schema", "--mode", "--adopt", "--promote"}) {
    if (command.count(name) > 0)
      throw Error(ErrorKind::kUsage, name + " goes only with a database as TARGET");
  }
  const replicate::KafkaTargetOptions options{
      .config = config, .choice = request.options.choice, .dry_run = request.options.dry_run};
  request.open_other = [url = request.target, options](Job& job) {
    return replicate::OpenKafkaTarget(url, options, job);
  };
}

std::string Line(const Standing& table, bool dry_run) {
  const std::string name = table.source.empty() || table.source == table.table
                               ? table.table
                               : fmt::format("{} -> {}", table.source, table.table);
  if (table.is_stuck() || !table.problem.empty()) return "";
  if (table.action.empty() && table.condition == Standing::Condition::kFollowing) return "";
  if (dry_run && !table.action.empty()) return fmt::format("{}: would {}\n", name, table.action);
  std::string what =
      table.action.empty() ? "" : fmt::format("{}, {}, ", table.action, Count(table.rows, "row"));
  if (table.condition != Standing::Condition::kFollowing)
    what += fmt::format("{} at ", NameOf(table.condition));
  return fmt::format("{}: {}version {}{}\n", name, what, table.applied, Clause("; {}", table.hint));
}

void Print(const follow::RestoreRequest& request, const follow::Restored& restored, double seconds,
           const std::vector<std::string>& notes, Console& console) {
  const bool dry_run = request.options.dry_run;
  std::string text;
  Json tables = Json::array();
  int64_t rows = 0;
  int64_t changed = 0;
  int64_t behind = 0;
  Console errors;  // Not in the JSON document, which has them already.
  const Standing* stuck = nullptr;
  for (const Standing& table : restored.tables) {
    rows += table.rows;
    if (!table.action.empty() || table.rows > 0) ++changed;
    const bool is_there = table.condition == Standing::Condition::kFollowing ||
                          (request.moment && table.condition == Standing::Condition::kPinned);
    const bool is_left = table.action.empty() && !is_there;
    if (is_left || !table.problem.empty()) ++behind;
    text += Line(table, dry_run);
    tables.push_back({{"table", table.table},
                      {"source", table.source},
                      {"state", NameOf(table.condition)},
                      {"action", table.action},
                      {"version", table.applied},
                      {"rows", table.rows},
                      {"error", table.problem.empty() ? Json() : Json(table.problem)}});
    if (!table.is_stuck()) continue;
    errors.PrintError(
        fmt::format("{} ({}): {}", table.table, NameOf(table.condition), table.problem),
        table.hint);
    if (stuck == nullptr) stuck = &table;
  }
  if (!restored.unreachable.empty())
    errors.PrintError("it did not catch up first: " + restored.unreachable, "");
  if (!dry_run && restored.unreachable.empty()) {
    text += fmt::format("{} of {} at version {}; moved {} of {} in {}\n",
                        Count(std::ssize(restored.tables) - behind),
                        Count(std::ssize(restored.tables), "table"), restored.version,
                        Count(rows, "row"), Count(changed, "table"), Duration(seconds));
  } else if (changed == 0 && restored.unreachable.empty()) {
    text += "there is nothing to do\n";
  }
  if (request.promotes)
    text += fmt::format("{} {} promoted\n", restored.target, dry_run ? "would be" : "is");

  Json document = {{"target", restored.target},
                   {"version", restored.version},
                   {"rows", rows},
                   {"seconds", seconds},
                   {"dry_run", dry_run},
                   {"promoted", request.promotes && !dry_run},
                   {"tables", std::move(tables)}};
  if (stuck != nullptr) {
    document["error"] = fmt::format("{}: {}", stuck->table, stuck->problem);
    document["hint"] = stuck->hint;
  }
  console.Print(text, std::move(document), notes);
  if (request.follows) return;
  if (behind > 0 || !restored.unreachable.empty()) console.ReportProblems();
  if (stuck != nullptr && !request.promotes) console.ReportFailure();
}

}  // namespace

void AddRestoreCommand(CLI::App& app, Console& console) {
  struct Arguments {
    follow::RestoreRequest request;
    CommonOptions common;
    std::vector<std::string> tablespaces;
    std::string kafka_config;
  };
  const auto arguments = std::make_shared<Arguments>();
  auto& [request, common, tablespaces, kafka_config] = *arguments;
  common.limits.memory = int64_t{512} << 20;
  CLI::App& command = *app.add_subcommand(
      "restore", "Bring a database to a version of a store, or keep it at the latest");
  command.add_option("STORE", request.store, "A folder, a URL or @name")->required();
  command.add_option("TARGET", request.target, "A postgresql:// or kafka:// URL, or @name")
      ->required();
  AddOptions(command, request, tablespaces);
  AddKafkaConfig(command, kafka_config);
  common.AddLimits(command);
  common.AddTo(command, console);
  SetExamples(command, kExamples);
  command.callback([arguments, &command, &console] {
    follow::RestoreRequest& given = arguments->request;
    given.store = arguments->common.Resolve(given.store);
    given.target = arguments->common.Resolve(given.target);
    if (kafka::IsKafkaUrl(given.target)) SendToKafka(command, arguments->kafka_config, given);
    for (const std::string& text : arguments->tablespaces) AddTablespace(text, given.options.load);
    RunningJob running(arguments->common.Settle(), console, given.follows);
    const follow::Restored restored = follow::Restore(given, running.job());
    Print(given, restored, running.Finish(), running.job().notes(), console);
  });
}

}  // namespace caravan::cli
