#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/commands.h"
#include "cli/places.h"
#include "cli/values.h"

namespace caravan::cli {
namespace {

int DefaultJobs(int64_t memory) {
  constexpr int kMost = 8;  // More sessions than that should be a choice.
  constexpr int64_t kBytesEach = 32 << 20;
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  return static_cast<int>(
      std::clamp<int64_t>(std::min<int64_t>(CPU_COUNT(&cores), memory / kBytesEach - 2), 1, kMost));
}

void AddRowOptions(CLI::App& command, copy::Request& request) {
  command.option_defaults()->group("Which rows");
  AddList(command, "--table", request.choice.tables, "TABLE",
          "A table, a view or a pattern such as 'sales.*'; all tables if there is none");
  AddList(command, "--exclude", request.choice.excluded, "TABLE",
          "Leave out these tables or partitions");
  AddNames(command, "--columns", request.selection.columns, "Just these columns, in this order");
  command.add_option("--where", request.selection.where, "Just the rows that meet this condition")
      ->type_name("SQL");
  command.add_option("--into", request.into, "The table's name at the second place")
      ->type_name("TABLE");
  command.add_option("--into-schema", request.into_schema, "The tables' schema there")
      ->type_name("SCHEMA");
  AddNames(command, "--key", request.key,
           "The columns that identify a row; by default the primary key");
  AddList(command, "--cast", request.casts, "COLUMN=TYPE",
          "Change the type of a column, or of all columns of a type; never rounds");
  command.add_flag("--row-security", request.access.row_security,
                   "Accept just the rows that row-level security shows");
}

void AddFileOptions(CLI::App& command, copy::Request& request) {
  command.option_defaults()->group("Files");
  AddParsed(command, "--format", "FORMAT",
            "parquet, csv, tsv, jsonl or arrow, where the name does not tell",
            [&request](const std::string& name) { request.format = files::FileKind::Named(name); });
  AddParsed(command, "--delimiter", "CHAR", "What separates CSV cells; 'tab' for a tab",
            [&request](const std::string& text) { request.csv.delimiter = ParseDelimiter(text); });
  AddParsed(command, "--null", "TEXT", "How CSV spells NULL; by default an unquoted empty cell",
            [&request](const std::string& text) { request.csv.null = text; });
  command.add_flag_callback(
      "--no-header", [&request] { request.csv.header = false; },
      "The CSV has no line of column names");
  command.add_option("--encoding", request.csv.encoding, "Of text files to read, if not UTF-8")
      ->type_name("NAME");
  command
      .add_option("--decimal", request.decimal_mark, "The decimal mark of numbers to read: . or ,")
      ->option_text("CHAR")
      ->check(CLI::IsMember(std::vector<std::string>{".", ","}));
  command
      .add_option("--date-format", request.csv.date_format, "Of dates to read, such as %d/%m/%Y")
      ->type_name("FORMAT");
}

void AddEndpointOptions(CLI::App& command, warehouse::Access& access) {
  command.option_defaults()->group("Clusters");
  command
      .add_option("--listen", access.listen,
                  "Where Greenplum's segments reach Caravan, such as 10.0.0.5 or :8000-8100")
      ->type_name("ADDRESS:PORTS");
  command
      .add_option("--advertise", access.advertise,
                  "The name that they dial, if it is not that address")
      ->type_name("HOST");
  command
      .add_option("--tls", access.tls_folder,
                  "Serve gpfdists, with server.crt, server.key and root.crt from here")
      ->type_name("FOLDER");
  command.add_flag("--allow-plaintext", access.allow_plaintext,
                   "Serve without TLS although the database's URL demands it");
}

}  // namespace

void CommonOptions::AddTo(CLI::App& command, copy::Request& request, Console& console) {
  AddRowOptions(command, request);
  AddFileOptions(command, request);
  AddEndpointOptions(command, request.access);
  command.option_defaults()->group("Running");
  command
      .add_option("--route", request.access.route,
                  "copy, gpfdist, segments, shards or coordinator: take it or fail")
      ->option_text("ROUTE")
      ->check(CLI::IsMember({"copy", "gpfdist", "segments", "shards", "coordinator"}));
  command
      .add_option("-j,--jobs", limits.jobs,
                  "Threads, and sessions at each end; by default one a core, up to 8")
      ->option_text("N")
      ->check(CLI::Range(1, 256));
  AddParsed(command, "--memory", "SIZE", "Resident memory to keep within; by default 256MiB",
            [this](const std::string& text) { limits.memory = ParseSize(text); });
  AddParsed(command, "--max-rate", "SIZE", "Bytes a second to keep within, such as 50MiB",
            [this](const std::string& text) {
              limits.max_rate =
                  ParseSize(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
            });
  command.add_option("--config", config, "Where @names are looked up; by default caravan.toml")
      ->type_name("FILE");
  command.add_flag("--json", console.json, "Print the outcome as one JSON document");
  command.add_flag("-q,--quiet", console.quiet, "Print no progress and no summary");
}

Limits CommonOptions::Settle(copy::Request& request) const {
  request.from = ResolvePlace(request.from, config);
  request.to = ResolvePlace(request.to, config);
  Limits settled = limits;
  if (settled.jobs == 0) settled.jobs = DefaultJobs(limits.memory);
  return settled;
}

}  // namespace caravan::cli
