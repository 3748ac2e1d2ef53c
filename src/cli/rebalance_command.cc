#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "cli/commands.h"
#include "cli/common_options.h"
#include "cli/rebalance_reports.h"
#include "cli/running_job.h"
#include "cli/values.h"

namespace caravan::cli {
namespace {

using rebalance::Request;

constexpr const char* kCitus = "Citus";
constexpr const char* kGreenplum = "Greenplum";
constexpr const char* kExamples = R"(Examples:
  caravan rebalance postgresql://coordinator/shop
  caravan rebalance postgresql://coordinator/shop --max-move 500GB --apply
  caravan rebalance postgresql://coordinator/shop --export cluster.json
  caravan rebalance cluster.json --balance total --drain worker3
  caravan rebalance postgresql://greenplum/dw --add-host sdw9 --output steps/

Exits with 0 whenever it made a plan, also where no balance is possible.)";

std::optional<double> ParseNumber(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// `10%` or `0.1`.
double ParseShare(std::string_view text) {
  const bool is_percent = text.ends_with('%');
  const double share =
      ParseNumber(text.substr(0, text.size() - (is_percent ? 1 : 0))).value_or(-1) /
      (is_percent ? 100 : 1);
  if (share >= 0 && share <= 1) return share;
  throw Error(ErrorKind::kUsage, fmt::format("{} is not a share from 0 to 100%", Excerpt(text)),
              "write it as 10% or 0.1");
}

int64_t ParseSizeOrZero(const std::string& text) {
  const std::string_view number =
      std::string_view(text).substr(0, text.find_first_not_of("0123456789."));
  if (ParseNumber(number) != 0) return ParseSize(text);
  ParseSize('1' + text.substr(number.size()));
  return 0;
}

std::pair<std::string, double> ParseCapacity(const std::string& text) {
  const size_t equals = text.rfind('=');
  const double capacity = equals == std::string::npos
                              ? -1
                              : ParseNumber(std::string_view(text).substr(equals + 1)).value_or(-1);
  if (capacity == 0 || (capacity >= 1e-9 && capacity <= 1e18))
    return {text.substr(0, equals), capacity};
  throw Error(ErrorKind::kUsage, fmt::format("{} is not a node's capacity", Excerpt(text)),
              "write it as worker1:5432=2");
}

/// An option that is one of two words.
template <typename Target, typename Value>
CLI::Option* AddChoice(CLI::App& command, const std::string& name, Target& target,
                       std::pair<const char*, Value> one, std::pair<const char*, Value> other,
                       const std::string& help) {
  return AddParsed(command, name, fmt::format("{}|{}", one.first, other.first), help,
                   [=, &target](const std::string& text) {
                     if (text != one.first && text != other.first) {
                       throw Error(ErrorKind::kUsage,
                                   fmt::format("{} is {} or {}, not {}", name, one.first,
                                               other.first, Excerpt(text)));
                     }
                     target = text == one.first ? one.second : other.second;
                   });
}

void AddShardOptions(CLI::App& command, rebalance::ShardOptions& options) {
  using rebalance::Balance, rebalance::Measure, rebalance::Transfer;
  command.option_defaults()->group(kCitus);
  command.add_flag("--apply", options.apply, "Move the shards");
  AddChoice(command, "--transfer", options.transfer, std::pair("online", Transfer::kOnline),
            {"blocking", Transfer::kBlocking},
            "Whether writes go on while a shard is copied; by default they do");
  AddChoice(command, "--balance", options.balance, std::pair("groups", Balance::kGroups),
            {"total", Balance::kTotal},
            "Each colocation group and the nodes' totals (the default), or the totals alone");
  AddParsed(command, "--max-move", "SIZE", "The best plan that moves at most this much",
            [&options](const std::string& text) { options.max_move = ParseSizeOrZero(text); });
  AddList(command, "--drain", options.drained, "NODE", "Move every shard off this node");
  AddList(command, "--pin", options.pinned, "SHARD",
          "Leave this shard, and those colocated with it, where it is");
  AddParsed(
      command, "--capacity", "NODE=N", "A node's share of the load; by default 1",
      [&options](const std::string& text) { options.capacities.push_back(ParseCapacity(text)); })
      ->trigger_on_parse();
  command
      .add_option("--strategy", options.citus.strategy,
                  "One of pg_dist_rebalance_strategy; by default the cluster's own")
      ->type_name("NAME");
  AddChoice(command, "--by", options.measure, std::pair("size", Measure::kSize),
            {"count", Measure::kCount}, "A shard's cost, in place of the strategy's");
  command.add_option("--cost-sql", options.citus.cost_sql, "A query for shard ids and their costs")
      ->type_name("SQL")
      ->excludes("--by");
  AddParsed(command, "--base-cost", "SIZE", "Added to each shard group's size; by default 100MiB",
            [&options](const std::string& text) {
              options.base_cost = ParseSizeOrZero(text);
              if (*options.base_cost <= rebalance::kMostBaseCost) return;
              throw Error(ErrorKind::kUsage,
                          "--base-cost can be at most " + Bytes(rebalance::kMostBaseCost));
            });
  AddParsed(command, "--threshold", "SHARE", "How far from the mean a node may be; by default 10%",
            [&options](const std::string& text) { options.threshold = ParseShare(text); });
  AddParsed(command, "--improvement-threshold", "SHARE",
            "How much a step must mend, of what it moves; by default 50%",
            [&options](const std::string& text) { options.improvement = ParseShare(text); });
}

void AddSegmentOptions(CLI::App& command, Request& request) {
  using rebalance::Mirroring;
  command.option_defaults()->group(kGreenplum);
  AddList(command, "--add-host", request.segments.added, "HOST", "A host that has no segments yet");
  AddList(command, "--retire-host", request.segments.retired, "HOST",
          "Move every segment off this host");
  AddChoice(command, "--mirroring", request.segments.mirroring,
            std::pair("group", Mirroring::kGroup), {"spread", Mirroring::kSpread},
            "By default the kind that the cluster has");
  command
      .add_option("--output", request.steps_to,
                  "Write the steps and their input files to this new folder")
      ->type_name("FOLDER");
}

std::string GivenOption(const CLI::App& command, std::string_view group) {
  for (const CLI::Option* option : command.parse_order()) {
    if (option->get_group() == group) return option->get_name();
  }
  return {};
}

}  // namespace

void AddRebalanceCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<Request>();
  const auto common = std::make_shared<CommonOptions>();
  CLI::App& command = *app.add_subcommand(
      "rebalance", "Even out a Citus cluster's shards or a Greenplum cluster's segments");
  command.add_option("DB", request->place, "A postgresql:// URL, @name, or a file from --export")
      ->required();
  command
      .add_option("--export", request->export_to,
                  "Also write the cluster as JSON, to plan from offline")
      ->type_name("FILE");
  AddShardOptions(command, request->shards);
  AddSegmentOptions(command, *request);
  common->AddTo(command, console);
  SetExamples(command, kExamples);
  command.callback([request, common, &command, &console] {
    request->place = common->Resolve(request->place);
    request->citus_option = GivenOption(command, kCitus);
    request->greenplum_option = GivenOption(command, kGreenplum);
    if (request->export_to == "-") console.LeaveStdoutAlone();
    RunningJob running(common->Settle(), console, /*endless=*/true);
    std::visit(
        [&](const auto& report) {
          PrintRebalance(report, running.Finish(), running.job().notes(), console);
        },
        rebalance::Rebalance(*request, running.job()));
  });
}

}  // namespace caravan::cli
