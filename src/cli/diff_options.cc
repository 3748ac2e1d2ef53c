#include "cli/diff_options.h"

#include <CLI/CLI.hpp>

namespace caravan::cli {

CLI::Option& AddDiffOptions(CLI::App& command, backup::Diff& diff) {
  command.option_defaults()->group("An ETL job's diff");
  auto* const table =
      command.add_option("--diff-table", diff.table, "Store just the rows that the job wrote here")
          ->type_name("TABLE")
          ->check([](const std::string& name) { return name.empty() ? "it is empty" : ""; });
  const auto add = [&](const char* name, auto& value, const char* kind, const char* help) {
    return command.add_option(name, value, help)->option_text(kind)->needs(table);
  };
  table->needs(
      add("--diff-column", diff.column, "COLUMN", "Where the job stamps its rows, in both tables"));
  table->needs(add("--diff-value", diff.value, "VALUE", "This job's stamp"));
  add("--diff-previous", diff.previous, "VALUE", "That of the job before, so that a gap is seen");
  add("--diff-rows", diff.rows, "N", "How many rows the job wrote")->check(CLI::NonNegativeNumber);
  add("--delete-filter", diff.delete_filter, "FILTER",
      "The job deleted only rows that meet this, such as \"day >= '2026-01-01'\"");
  command
      .add_flag("--diff-invalid", diff.invalid,
                "The job changed more than its diff: take a snapshot")
      ->needs(table);
  return *table;
}

}  // namespace caravan::cli
