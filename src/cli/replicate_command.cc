#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/common_options.h"
#include "cli/kafka_options.h"
#include "cli/replicate_report.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "follow/database.h"
#include "kafka/address.h"
#include "pg/url.h"
#include "replicate/kafka/choose_target.h"
#include "replicate/kafka/source.h"
#include "replicate/postgres/database.h"
#include "replicate/resync.h"

namespace caravan::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  caravan replicate postgresql://prod/shop postgresql://warehouse/shop
  caravan replicate @prod @greenplum @test --table 'sales.*' --store s3://bucket/shop
  caravan replicate @prod @greenplum --pause '01:00-06:00 Europe/Berlin'
  caravan replicate @prod --store shop.store --until-caught-up
  caravan replicate @prod --store shop.store --drop
  caravan replicate 'kafka://broker:9092/shop.*' @greenplum --format debezium
  caravan replicate @prod 'kafka://broker:9092/shop.*')";

struct Options {
  CommonOptions common{.limits = {.jobs = 0, .memory = int64_t{512} << 20}};
  std::string source;
  std::vector<std::string> targets;
  replicate::ReplicateRequest request;
  replicate::wal::SourceOptions database;
  replicate::KafkaOptions kafka;
  follow::DatabaseOptions target;
  bool drop = false;
};

void AddBatching(CLI::App& command, replicate::Batching& batching) {
  command.option_defaults()->group("Batches");
  command.add_option("--batch-rows", batching.rows, "End a batch after this many changes; 250,000")
      ->option_text("N")
      ->check(CLI::PositiveNumber);
  AddParsed(
      command, "--batch-bytes", "SIZE", "Or after this much; 256MiB",
      [&](const std::string& text) { batching.bytes = std::max<int64_t>(ParseSize(text), 1); });
  AddParsed(command, "--batch-every", "TIME", "Or this long after its first change; 10s",
            [&](const std::string& text) { batching.every = ParseDuration(text); });
  AddParsed(command, "--max-spill", "SIZE", "Stop at a transaction larger than this; 64GiB",
            [&](const std::string& text) { batching.max_spill = ParseSize(text); });
  command
      .add_option("--max-chain", batching.max_chain,
                  "Consider a new base after this many batches; 100")
      ->option_text("N")
      ->check(CLI::PositiveNumber);
}

void AddOptions(CLI::App& command, Options& options) {
  replicate::ReplicateRequest& request = options.request;
  command.option_defaults()->group("Capturing");
  command.add_option("--store", request.store, "A folder or URL; by default ./DATABASE.store")
      ->type_name("STORE");
  command.add_flag("--until-caught-up", request.until_caught_up,
                   "End once all that is committed now is in the store and on each target");
  command
      .add_option("--slot", options.database.slot, "By default one that is named after the store")
      ->type_name("NAME");
  command
      .add_option("--publication", options.database.publication, "One to make, or one of your own")
      ->type_name("NAME");
  command.add_flag(
      "--drop", options.drop,
      "Drop the slot and the publication: at once, or with --until-caught-up at the end");
  command.add_flag("--dry-run", request.dry_run,
                   "Check the source and show the plan, and change nothing");
  AddTableChoice(command, options.database.choice);
  AddKafkaSourceOptions(command, options.kafka);
  AddBatching(command, request.batching);

  command.option_defaults()->group("Targets");
  AddList(command, "--pause", request.pauses, "WINDOW",
          "Apply nothing each day in this window, such as '01:00-06:00 Europe/Berlin'");
  command.add_option("--into-schema", options.target.into_schema, "Put every table in this schema")
      ->type_name("SCHEMA");
  command.add_flag("--apply-drops", options.target.apply_drops,
                   "Drop the columns and tables that the source drops");
  command.add_flag("--repair", options.target.repair, "Rebuild a table that is missing or altered");
  command.add_flag("--adopt", options.target.adopt,
                   "Take over a table that has just the same rows");
  command
      .add_option_function<std::string>(
          "--mode", [&](const std::string&) { options.target.replace = true; },
          "replace: overwrite a table that has other rows")
      ->option_text("MODE")
      ->check(CLI::IsMember({"replace"}));
  AddAccessOptions(command, options.target.access);
  AddPlacementOptions(command, options.target.load);
}

void ReplicateDatabase(const Options& options, RunningJob& running, Console& console) {
  const replicate::ReplicateRequest& request = options.request;
  replicate::wal::DatabaseCapture capture(options.source, options.database);
  replicate::ReplicateReport report;
  ReplicateOutcome outcome{.source = capture.label(), .dry_run = request.dry_run};
  if (!options.drop || request.until_caught_up) {
    try {
      replicate::Replicate(capture, request, report, running.job());
    } catch (const Error&) {
      if (report.has_begun) console.SetAftermath(DescribeSlot(capture.slot(), report.store));
      throw;
    }
  } else {
    report.store = request.store.empty() ? capture.default_store() : request.store;
  }
  outcome.left_out = capture.left_out();
  if (options.drop && HasSucceeded(report)) {
    outcome.dropped = capture.Drop(report.store, request.dry_run, running.job());
  }
  outcome.slot = capture.slot();
  outcome.publication = capture.publication();
  PrintReplicate(report, outcome, running.Finish(), running.job().notes(), console);
}

void ReplicateKafka(const Options& options, RunningJob& running, Console& console) {
  if (options.drop || !options.database.slot.empty() || !options.database.publication.empty()) {
    throw Error(ErrorKind::kUsage, "a kafka:// source has no slot and no publication");
  }
  replicate::KafkaOptions kafka = options.kafka;
  kafka.choice = options.database.choice;
  kafka.access = options.target.access;
  const auto capture = replicate::OpenKafkaCapture(options.source, std::move(kafka));
  replicate::ReplicateReport report;
  replicate::Replicate(*capture, options.request, report, running.job());
  PrintReplicate(report, {.source = capture->label(), .dry_run = options.request.dry_run},
                 running.Finish(), running.job().notes(), console);
}

void Run(const CLI::App& command, Options& options, Console& console) {
  options.source = options.common.Resolve(options.source);
  CheckKafkaSourceOptions(command, kafka::IsKafkaUrl(options.source));
  if (options.kafka.has_database()) options.kafka.base = options.common.Resolve(options.kafka.base);
  replicate::ReplicateRequest& request = options.request;
  if (!request.store.empty()) request.store = options.common.Resolve(request.store);
  for (const std::string& target : options.targets) {
    request.targets.push_back(replicate::ChooseTarget(
        options.common.Resolve(target), options.source, options.target, options.kafka));
  }
  RunningJob running(options.common.Settle(), console, true);
  if (kafka::IsKafkaUrl(options.source)) return ReplicateKafka(options, running, console);
  if (!pg::IsDatabaseUrl(options.source)) {
    throw Error(ErrorKind::kUsage, Excerpt(options.source) + " is not a database",
                "to follow a store, use caravan restore --follow");
  }
  ReplicateDatabase(options, running, console);
}

struct ResyncOptions {
  CommonOptions common;
  std::string store;
  std::vector<std::string> tables;
};

void Resync(const ResyncOptions& options, Console& console) {
  RunningJob running(options.common.Settle(), console, true);
  const auto store = store::Store::Open(options.common.Resolve(options.store), running.job());
  const std::vector<store::Head> heads = store::Choose(store->state(), options.tables, {});
  std::vector<std::string> names;
  for (const store::Head& head : heads) {
    names.push_back(head.name.label());
    if ((replicate::wal::IsPostgresStream(head.stream) || replicate::IsKafkaStream(head.stream)) &&
        !store->state().tables.at(head.table).dropped)
      continue;
    throw Error(head.name.label() + " is not being replicated");
  }
  for (const store::Head& head : heads) replicate::RequestResync(*store, head);
  console.Print(fmt::format("The running or the next replicate will copy again: {}\n",
                            fmt::join(names, ", ")),
                {{"tables", names}}, {});
}

void AddResyncCommand(CLI::App& app, Console& console) {
  const auto options = std::make_shared<ResyncOptions>();
  CLI::App& command = *app.add_subcommand("resync", "Have replicate copy a table again");
  command.add_option("STORE", options->store, "The store that it replicates into")->required();
  AddList(command, "--table", options->tables, "TABLE", "A table or a pattern");
  command.get_option("--table")->required();
  options->common.AddTo(command, console);
  command.callback([options, &console] { Resync(*options, console); });
}

}  // namespace

void AddReplicateCommands(CLI::App& app, Console& console) {
  const auto options = std::make_shared<Options>();
  CLI::App& command =
      *app.add_subcommand("replicate", "Capture changes into a store, and apply them to targets");
  command.add_option("SOURCE", options->source, "A postgresql:// or kafka:// URL, or @name")
      ->required();
  command.add_option("TARGET", options->targets, "Any number of warehouses and Kafka topics");
  AddOptions(command, *options);
  options->common.AddLimits(command);
  options->common.AddTo(command, console);
  SetExamples(command, kExamples);
  command.callback([options, &command, &console] { Run(command, *options, console); });
  AddResyncCommand(app, console);
}

}  // namespace caravan::cli
