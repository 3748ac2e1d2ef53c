#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/archive_reports.h"
#include "cli/commands.h"
#include "cli/common_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/or_null.h"
#include "core/seconds.h"
#include "follow/pauses.h"
#include "follow/status.h"
#include "pg/url.h"
#include "replicate/postgres/retention.h"

namespace caravan::cli {
namespace {

constexpr const char* kStatusExamples = R"(Examples:
  caravan status /backups/shop
  caravan status s3://backups/shop @standby @test --max-lag 30m
  caravan status s3://keep/orders-archive --max-lag 30m

Exits with 3 if a target is further behind than --max-lag, cannot be reached, or has a table that
is held or has failed.)";

struct Arguments {
  std::string store;
  std::vector<std::string> targets;
  std::string source;
  warehouse::TableChoice choice;
  std::optional<follow::Lag> max_lag;
  std::string kafka_config;
  CommonOptions common;

  void Resolve() {
    store = common.Resolve(store);
    if (!source.empty()) source = common.Resolve(source);
    for (std::string& target : targets) target = common.Resolve(target);
  }
};

Json DescribeTarget(const follow::TargetStatus& status, std::string& text) {
  std::string state = status.promoted ? "promoted" : Clause("paused {}", status.paused);
  if (!status.error.empty()) state = status.error.substr(0, status.error.find('\n'));
  text += fmt::format(
      "\n{}: {}{}{}\n", status.target,
      status.lag.count() > 0 ? Duration(Seconds(status.lag)) + " behind"
      : status.error.empty() ? "up to date"
                             : "failing",
      Clause(", {}", state),
      status.seen ? fmt::format(" (as of {} ago)", Duration(Seconds(Now() - *status.seen))) : "");
  size_t width = 0;
  for (const auto& table : status.tables) width = std::max(width, table.standing.table.size());
  Json tables = Json::array();
  for (const auto& [standing, latest, lag] : status.tables) {
    text += fmt::format("  {:{}}  {:9}  version {} of {}{}{}\n", standing.table, width,
                        NameOf(standing.condition), standing.applied, latest,
                        lag.count() > 0 ? ", lag " + Duration(Seconds(lag)) : "",
                        Clause(": {}", standing.problem.substr(0, standing.problem.find('\n'))));
    tables.push_back({{"table", standing.table},
                      {"source", standing.source},
                      {"state", NameOf(standing.condition)},
                      {"applied", standing.applied},
                      {"latest", latest},
                      {"lag_seconds", Seconds(lag)},
                      {"error", OrNull(standing.problem)}});
  }
  return {{"target", status.target},
          {"lag_seconds", Seconds(status.lag)},
          {"paused", !status.paused.empty()},
          {"promoted", status.promoted},
          {"error", OrNull(status.error)},
          {"reported", status.seen ? Json(FormatTime(*status.seen)) : Json()},
          {"tables", std::move(tables)}};
}

Json DescribeStream(const std::string& name, const store::Stream& stream, std::string& text) {
  text += fmt::format("stream {}: version {}{}\n", name, stream.version,
                      stream.whole ? ""
                                   : fmt::format(", copying tables, so targets stay at version {}",
                                                 stream.published));
  return {{"stream", name}, {"version", stream.version}, {"published", stream.published}};
}

void ShowStatus(const Arguments& arguments, Console& console) {
  RunningJob running(arguments.common.Settle(), console, true);
  if (archive::IsArchive(arguments.store, running.job())) {
    const std::string source = arguments.targets.empty() ? "" : arguments.targets.front();
    return ShowArchiveStatus(arguments.store, {source, arguments.kafka_config, arguments.max_lag},
                             running, console);
  }
  const auto store = store::Store::Open(arguments.store, running.job());
  const store::State& state = store->state();
  std::string text = fmt::format("{}: version {}{}, {}\n", store->label(), state.version,
                                 state.version > 0 ? " of " + FormatTime(state.time) : "",
                                 Count(std::ssize(state.names), "table"));
  Json streams = Json::array();
  for (const auto& [name, stream] : state.streams)
    streams.push_back(DescribeStream(name, stream, text));
  Json slots = Json::array();
  for (const auto& slot : replicate::wal::ListRetention(*store, arguments.source, running.job())) {
    text += fmt::format("slot {} of {}: retains {} of WAL (as of {} ago)\n", slot.slot, slot.source,
                        Bytes(slot.bytes), Duration(Seconds(Now() - slot.measured)));
    slots.push_back({{"slot", slot.slot},
                     {"source", slot.source},
                     {"retained_wal_bytes", slot.bytes},
                     {"measured", FormatTime(slot.measured)}});
  }
  Json targets = Json::array();
  for (const auto& status :
       follow::FindStatus(*store, arguments.targets, arguments.choice, running.job())) {
    targets.push_back(DescribeTarget(status, text));
    if (status.has_problems() || (arguments.max_lag && status.lag > *arguments.max_lag))
      console.ReportProblems();
  }
  if (targets.empty()) text += "no target follows it\n";
  console.Print(text,
                {{"store", store->label()},
                 {"version", state.version},
                 {"ok", console.exit_code() == 0},
                 {"streams", std::move(streams)},
                 {"slots", std::move(slots)},
                 {"targets", std::move(targets)}},
                running.job().notes());
}

void SetPaused(const Arguments& arguments, bool paused, Console& console) {
  RunningJob running(arguments.common.Settle(), console, true);
  const auto store = store::Store::Open(arguments.store, running.job());
  const std::string target = arguments.targets.empty() ? "" : arguments.targets.front();
  const auto tables =
      follow::SetPaused(*store, target, arguments.choice.tables, paused, running.job());
  const std::string label = pg::IsDatabaseUrl(target) ? pg::DescribeUrl(target) : target;
  if (!paused && target.empty()) {
    for (const auto& status : follow::FindStatus(*store, {}, arguments.choice, running.job())) {
      const auto is_pinned = [](const follow::TableStatus& table) {
        return table.standing.condition == follow::Standing::Condition::kPinned;
      };
      if (std::ranges::none_of(status.tables, is_pinned)) continue;
      running.job().Note(status.target + " has pinned tables; name it as TARGET to resume those");
    }
  }
  console.Print(fmt::format("{} {}{}\n", paused ? "paused" : "resumed",
                            Clause("{} on ", fmt::to_string(fmt::join(tables, ", "))),
                            label.empty() ? "all targets" : label),
                {{"paused", paused}, {"target", OrNull(label)}, {"tables", tables}},
                running.job().notes());
}

void AddPauseCommand(CLI::App& app, bool paused, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      paused
          ? *app.add_subcommand("pause", "Stop applying a store's versions, while capture goes on")
          : *app.add_subcommand("resume", "Apply them again, also to tables that are pinned");
  command.add_option("STORE", arguments->store, "A folder, a URL or @name")->required();
  command.add_option("TARGET", arguments->targets, "Just this target; by default all that follow")
      ->expected(0, 1);
  AddList(command, "--table", arguments->choice.tables, "TABLE", "Just this table or pattern");
  arguments->common.AddTo(command, console);
  command.callback([arguments, paused, &console] {
    arguments->Resolve();
    SetPaused(*arguments, paused, console);
  });
}

}  // namespace

void AddTargetCommands(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand(
      "status", "Show how far targets are behind a store, or an archive behind Kafka");
  command.add_option("STORE", arguments->store, "A folder, a URL or @name")->required();
  command.add_option("TARGET", arguments->targets,
                     "Databases to ask; by default, what the followers last reported");
  AddParsed(command, "--max-lag", "TIME",
            "Exit with 3 if a change has waited for longer, such as 30m",
            [arguments](const std::string& text) { arguments->max_lag = ParseDuration(text); });
  command
      .add_option("--kafka-config", arguments->kafka_config,
                  "For an archive: a file of librdkafka properties")
      ->type_name("FILE");
  command
      .add_option("--source", arguments->source,
                  "Ask this database how much WAL its slots retain now")
      ->type_name("URL");
  AddTableChoice(command, arguments->choice);
  arguments->common.AddTo(command, console);
  SetExamples(command, kStatusExamples);
  command.callback([arguments, &console] {
    arguments->Resolve();
    ShowStatus(*arguments, console);
  });
  AddPauseCommand(app, true, console);
  AddPauseCommand(app, false, console);
}

}  // namespace caravan::cli
