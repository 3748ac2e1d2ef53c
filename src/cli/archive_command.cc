#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "archive/ddl.h"
#include "archive/intake/declared.h"
#include "archive/intake/intake.h"
#include "cli/common_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/retention.h"

namespace caravan::cli {
namespace {

namespace intake = archive::intake;

struct Arguments {
  CommonOptions common{.limits = {.jobs = 0, .memory = int64_t{512} << 20}};
  intake::Request request;
  std::string source;
  std::string kafka_config;
  std::vector<std::string> matches;
  std::vector<std::string> header_matches;
  std::string format = "json";
  std::string schema;
  std::string ddl;
  bool dry_run = false;
};

std::vector<intake::Match> ParseMatches(const std::vector<std::string>& texts, const char* option) {
  std::vector<intake::Match> matches;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("{} takes NAME=VALUE, not {}", option, Excerpt(text)));
    }
    matches.push_back({text.substr(0, equals), text.substr(equals + 1)});
  }
  return matches;
}

intake::Request SettleRequest(const Arguments& given) {
  intake::Request request = given.request;
  request.source = kafka::Access::Read(given.common.Resolve(given.source), given.kafka_config);
  request.place = given.common.Resolve(request.place);
  intake::Rules& rules = request.rules;
  rules.raw = given.format == "raw";
  rules.fields = ParseMatches(given.matches, "--match");
  rules.headers = ParseMatches(given.header_matches, "--match-header");
  if (rules.raw && (!rules.fields.empty() || !rules.time_field.empty() || !given.schema.empty())) {
    throw Error(ErrorKind::kUsage,
                "--format raw has no fields for --match, --time-field or --schema",
                "filter with --match-header");
  }
  if (!given.schema.empty()) request.declared = intake::ReadDeclaredColumns(given.schema);
  if (request.spool_folder.empty()) request.spool_folder = std::filesystem::temp_directory_path();
  request.batch_every = std::min(request.batch_every, request.sealing.every);
  return request;
}

Limits SettleLimits(const CommonOptions& common) {
  // A broker's messages come through one thread, which cannot feed more; each makes files smaller.
  constexpr int kMostByDefault = 4;
  Limits limits = common.Settle();
  if (common.limits.jobs == 0) limits.jobs = std::min(limits.jobs, kMostByDefault);
  return limits;
}

std::string DdlOf(const std::string& place, Job& job) {
  const auto folder = storage::Folder::Open(place, job.stop_token());
  const auto archive = archive::Archive::Open(*folder);
  if (!archive) {
    throw Error("there is no archive at " + folder->label(),
                "make it first, or add --until-caught-up");
  }
  const std::string ddl = archive::ClickHouseDdl(*archive);
  return ddl.ends_with('\n') ? ddl : ddl + '\n';
}

Json RangesAsJson(const auto& ranges) {
  Json list = Json::array();
  for (const auto& [partition, range] : ranges) {
    list.push_back({{"partition", partition}, {"from", range.from}, {"to", range.to}});
  }
  return list;
}

void PrintPlan(const std::map<int, archive::Gap>& plan, const std::string& source,
               const Console& console) {
  int64_t offsets = 0;
  for (const auto& [partition, range] : plan) offsets += range.to - range.from;
  console.Print(fmt::format("Would read {} in {} of {}\n", Count(offsets, "offset"),
                            Count(std::ssize(plan), "partition"), source),
                {{"dry_run", true}, {"offsets", offsets}, {"partitions", RangesAsJson(plan)}}, {});
}

std::string ReportAsText(const intake::Report& report, const std::string& source, double seconds) {
  const intake::Counts& counts = report.counts;
  std::string text = fmt::format("Archived {} of {} from {} in {}\n", Count(counts.rows),
                                 Count(counts.messages, "message"), source, Duration(seconds));
  const auto line = [&text](int64_t count, const char* label, const std::string& what) {
    if (count > 0) text += fmt::format("  {:9} {}\n", label, what);
  };
  line(counts.files, "written", Count(counts.files, "file") + ", " + Bytes(counts.bytes));
  line(report.sealed.files, "sealed",
       Count(report.sealed.files, "file") + ", " + Bytes(report.sealed.bytes));
  line(counts.unparsed, "not JSON", Count(counts.unparsed, "message") + ", kept in _raw");
  line(counts.with_rest, "misfits", Count(counts.with_rest, "row") + " with values in _rest");
  for (const auto& [partition, gap] : report.gaps) {
    line(1, "lost", fmt::format("partition {}, offsets {} to {}", partition, gap.from, gap.to - 1));
  }
  return text;
}

Json ReportAsJson(const intake::Report& report, double seconds) {
  const auto& [counts, sealed, gaps, group] = report;
  return {{"messages", counts.messages},
          {"rows", counts.rows},
          {"unparsed", counts.unparsed},
          {"with_rest", counts.with_rest},
          {"files", counts.files},
          {"bytes", counts.bytes},
          {"sealed", {{"files", sealed.files}, {"rows", sealed.rows}, {"bytes", sealed.bytes}}},
          {"gaps", RangesAsJson(gaps)},
          {"group", group},
          {"seconds", seconds}};
}

void Run(const Arguments& given, const Console& console) {
  const bool ends = given.request.until_caught_up;
  const std::string& place = given.request.place;
  if (!given.ddl.empty() && !ends) {
    RunningJob running(given.common.Settle(), console);
    const std::string ddl =
        DdlOf(given.common.Resolve(place.empty() ? given.source : place), running.job());
    running.Finish();
    return console.Print(ddl, {{"ddl", ddl}}, {});
  }
  if (place.empty())
    throw Error(ErrorKind::kUsage, "ARCHIVE is required", "see caravan archive --help");
  const intake::Request request = SettleRequest(given);
  const std::string source = request.source.address.label();
  RunningJob running(SettleLimits(given.common), console, /*endless=*/!ends);
  if (given.dry_run) return PrintPlan(intake::Plan(request, running.job()), source, console);

  const intake::Report report = intake::Run(request, running.job());
  const double seconds = running.Finish();
  Json document = ReportAsJson(report, seconds);
  if (given.ddl.empty()) {
    return console.Print(ReportAsText(report, source, seconds), std::move(document),
                         running.job().notes());
  }
  const std::string ddl = DdlOf(request.place, running.job());
  document["ddl"] = ddl;
  console.Print(ddl, std::move(document), {});
}

void AddContentOptions(CLI::App& command, Arguments& arguments) {
  intake::Request& request = arguments.request;
  command.option_defaults()->group("Which messages");
  AddList(command, "--match", arguments.matches, "FIELD=VALUE",
          "Keep just those with this value; a.b is a nested field");
  AddList(command, "--match-header", arguments.header_matches, "NAME=VALUE",
          "Keep just those with this header");
  AddParsed(command, "--from", "earliest|TIME", "Where a new archive begins; by default earliest",
            [&request](const std::string& text) {
              if (text != "earliest") request.from = ParseTime(text);
            });
  command.add_flag("--until-caught-up", request.until_caught_up,
                   "End once all that is there now is archived");
  command.add_flag("--accept-gaps", request.accept_gaps,
                   "Go on after messages that Kafka deleted unread, and record the loss");

  command.option_defaults()->group("Columns");
  command.add_option("--format", arguments.format, "json, or raw to keep the bytes")
      ->option_text("FORMAT")
      ->check(CLI::IsMember({"json", "raw"}));
  command.add_option("--schema", arguments.schema, R"(Fields' types, as in {"user.id": "bigint"})")
      ->type_name("FILE");
  command
      .add_option(
          "--max-columns", request.max_columns,
          fmt::format("Fields past this many go to _rest; by default {}", request.max_columns))
      ->option_text("N")
      ->check(CLI::Range(0, 1500));
  command
      .add_option("--time-field", request.rules.time_field,
                  "Gives a row its day; by default Kafka's timestamp does")
      ->type_name("FIELD");
}

void AddFileOptions(CLI::App& command, Arguments& arguments) {
  intake::Request& request = arguments.request;
  const auto add_time = [&](const char* name, std::chrono::microseconds& time, const char* help) {
    AddParsed(command, name, "TIME", help,
              [&time](const std::string& text) { time = ParseDuration(text); });
  };
  const auto add_size = [&](const char* name, int64_t& size, const char* help) {
    AddParsed(command, name, "SIZE", help,
              [&size](const std::string& text) { size = ParseSize(text); });
  };
  command.option_defaults()->group("Files");
  add_time("--batch-every", request.batch_every, "Commit this often; by default 10s");
  add_time("--seal-every", request.sealing.every,
           "Seal rows that have waited this long; by default 1d");
  add_size("--seal-size", request.sealing.bytes,
           "Seal a day's rows at this size; by default 256MB");
  command.add_flag("--seal", request.seal_all, "Seal everything before ending")
      ->needs("--until-caught-up");
  AddNames(command, "--sort-by", request.sort_by, "The order of the rows in sealed files");
  AddParsed(command, "--min-keep", "TIME", "Make `expire` refuse to keep less, such as 3y",
            [&request](const std::string& text) { request.min_keep = ParseRetention(text); });
  command
      .add_option("--print-ddl", arguments.ddl,
                  "Print the table by which clickhouse reads the archive")
      ->option_text("clickhouse")
      ->check(CLI::IsMember({"clickhouse"}));
  command
      .add_option("--spool", request.spool_folder,
                  "Where files wait for their upload; by default TMPDIR")
      ->type_name("FOLDER");
  add_size("--spool-limit", request.spool_limit, "Pause when so much waits there; by default 4GiB");
}

}  // namespace

void AddArchiveCommand(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("archive", "Keep a Kafka topic's messages as Parquet");
  command.add_option("SOURCE", arguments->source, "kafka://HOST:PORT/TOPIC, or @name")->required();
  command.add_option("ARCHIVE", arguments->request.place,
                     "A folder, an s3:// or webhdfs:// URL, or @name");
  AddContentOptions(command, *arguments);
  AddFileOptions(command, *arguments);
  command.option_defaults()->group("Kafka");
  command
      .add_option("--kafka-config", arguments->kafka_config, "librdkafka's properties, one a line")
      ->type_name("FILE");
  command
      .add_option("--group", arguments->request.group,
                  "The consumer group; by default one for this archive")
      ->type_name("NAME");
  arguments->common.AddTo(command, console);
  arguments->common.AddLimits(command);
  command.add_flag("--dry-run", arguments->dry_run, "Show what would be read, and change nothing");
  SetExamples(command, R"(Examples:
  caravan archive kafka://broker:9092/events archive/ --until-caught-up --seal
  caravan archive kafka://broker:9092/events webhdfs://namenode:9870/archive/events \
      --match legal.hold=true --time-field created_at --sort-by user_id --min-keep 3y
  caravan archive s3://bucket/events --print-ddl clickhouse)");
  command.callback([arguments, &console] { Run(*arguments, console); });
}

}  // namespace caravan::cli
