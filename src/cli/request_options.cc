#include "cli/request_options.h"

#include <CLI/CLI.hpp>

#include "cli/values.h"

namespace caravan::cli {
namespace {

void AddRowOptions(CLI::App& command, copy::Request& request) {
  AddTableChoice(command, request.choice);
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

}  // namespace

void AddRequestOptions(CLI::App& command, copy::Request& request, CommonOptions& common,
                       Console& console) {
  AddRowOptions(command, request);
  AddFileOptions(command, request);
  AddMomentOptions(command, request.moment);
  AddAccessOptions(command, request.access);
  common.AddLimits(command);
  common.AddTo(command, console);
}

Limits Settle(copy::Request& request, const CommonOptions& common) {
  request.from = common.Resolve(request.from);
  request.to = common.Resolve(request.to);
  return common.Settle();
}

}  // namespace caravan::cli
