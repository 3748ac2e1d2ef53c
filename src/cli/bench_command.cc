#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/common_options.h"
#include "cli/page_options.h"
#include "cli/query_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "health/bench/bench.h"

namespace caravan::cli {
namespace {

namespace bench = health::bench;

constexpr const char* kExamples = R"(Examples:
  caravan bench @greenplum @citus --queries reports/
  caravan bench postgresql://old/dw postgresql://new/dw --queries reports/ --timeout 5m --runs 1 \
      --plans plans/ --html bench.html

Exits with 3 if a query failed, timed out, or gave different rows.)";

struct Arguments {
  std::vector<std::string> places;
  bench::Options options;
  CommonOptions common;
  PageOptions pages;
};

Json ToJson(const bench::Outcome& outcome, const std::string& database) {
  const auto if_done = [&](const auto& value) {
    return outcome.is_done() ? Json(value()) : Json();
  };
  const auto if_any = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"database", database},
          {"status", Name(outcome.status)},
          {"seconds", if_done([&] { return outcome.seconds(); })},
          {"runs", outcome.runs},
          {"rows", if_done([&] { return outcome.rows; })},
          {"error", if_any(outcome.error)},
          {"sqlstate", if_any(outcome.state)},
          {"plan", if_any(outcome.plan)}};
}

Json ToJson(const bench::Report& report, double seconds) {
  Json databases = Json::array();
  for (const auto& [name, label, kind] : report.databases) {
    databases.push_back({{"name", name}, {"url", label}, {"kind", kind}});
  }
  Json queries = Json::array();
  for (const bench::Query& query : report.queries) {
    Json results = Json::array();
    for (size_t i = 0; i < query.outcomes.size(); ++i) {
      results.push_back(ToJson(query.outcomes[i], report.databases[i].name));
    }
    const bool agree = query.difference.empty();
    queries.push_back({{"name", query.name},
                       {"agree", query.answers() < 2 ? Json() : Json(agree)},
                       {"rounded", query.rounded},
                       {"difference", agree ? Json() : Json(query.difference)},
                       {"results", results}});
  }
  return {{"databases", databases},
          {"runs", report.runs},
          {"timeout", report.timeout},
          {"queries", queries},
          {"seconds", seconds}};
}

void Run(Arguments& arguments, Console& console) {
  for (const std::string& place : arguments.places) {
    arguments.options.databases.push_back(
        {arguments.common.Resolve(place), place.starts_with('@') ? place.substr(1) : ""});
  }
  RunningJob running({}, console, true);
  const bench::Report report = bench::Run(arguments.options, running.job());
  console.Print(arguments.pages.Deliver(Present(report, true), ToText(Present(report, false))),
                ToJson(report, running.Finish()), {});
  if (report.has_problems()) console.ReportProblems();
}

}  // namespace

void AddBenchCommand(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  bench::Options& options = arguments->options;
  CLI::App& command = *app.add_subcommand(
      "bench", "Time a folder of queries on several databases, and compare their results");
  command.add_option("DB", arguments->places, "postgresql:// URLs or @names")->required();
  command.add_option("--queries", options.queries, "A folder of .sql files, or one file")
      ->type_name("DIR")
      ->required();
  AddQueryBounds(command, options.bounds);
  command.add_option("--runs", options.runs, "For each median; by default 3")
      ->option_text("N")
      ->check(CLI::Range(1, 10000));
  command.add_option("--plans", options.plans, "Write each plan to DIR/DATABASE/QUERY.txt")
      ->type_name("DIR");
  arguments->common.AddTo(command, console);
  arguments->pages.AddTo(command);
  SetExamples(command, kExamples);
  command.callback([arguments, &console] { Run(*arguments, console); });
}

}  // namespace caravan::cli
