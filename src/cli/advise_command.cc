#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/common_options.h"
#include "cli/page_options.h"
#include "cli/query_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/or_null.h"
#include "health/advise/advise.h"

namespace caravan::cli {
namespace {

namespace advise = health::advise;

constexpr const char* kExamples = R"(Examples:
  caravan advise postgresql://prod/shop report.sql
  caravan advise @prod report.sql --analyze --check --timeout 10m

Exits with 3 on a warning, or if the rewrite fails its check.)";

struct Arguments {
  advise::Options options;
  CommonOptions common;
  PageOptions pages;
};

Json ToJson(const advise::Comparison::Run& run) {
  return {{"seconds", run.error.empty() ? Json(run.seconds) : Json()},
          {"rows", OrNull(run.rows)},
          {"timed_out", run.timed_out},
          {"error", run.error.empty() ? Json() : Json(run.error)}};
}

Json ToJson(const advise::Comparison& comparison) {
  return {{"same_rows", OrNull(comparison.same_rows)},
          {"rounded", comparison.rounded},
          {"difference", comparison.difference.empty() ? Json() : Json(comparison.difference)},
          {"speedup", OrNull(comparison.speedup())},
          {"original", ToJson(comparison.original)},
          {"rewrite", ToJson(comparison.rewrite)}};
}

Json ToJson(const advise::Report& report) {
  Json findings = Json::array();
  for (const advise::Finding& finding : report.findings) {
    findings.push_back({{"check", finding.check},
                        {"object", finding.object},
                        {"severity", finding.is_warning ? "warning" : "info"},
                        {"evidence", finding.evidence},
                        {"fix", finding.fix}});
  }
  Json steps = Json::array();
  for (const advise::StepReport& step : report.steps) {
    Json& each = steps.emplace_back(Json{{"step", step.name},
                                         {"depth", step.depth},
                                         {"estimated_rows", OrNull(step.estimated_rows)}});
    if (!report.seconds) continue;
    each.update({{"rows", OrNull(step.rows)}, {"loops", step.loops}, {"seconds", step.seconds}});
  }
  return {{"database", report.database},
          {"kind", report.kind},
          {"findings", findings},
          {"rewrite", report.rewrite ? Json(report.rewrite->sql) : Json()},
          {"changes", report.rewrite ? Json(report.rewrite->changes) : Json::array()},
          {"not_rewritten", report.not_rewritten},
          {"check", report.comparison ? ToJson(*report.comparison) : Json()},
          {"seconds", OrNull(report.seconds)},
          {"steps", steps}};
}

void Run(Arguments& arguments, Console& console) {
  arguments.options.url = arguments.common.Resolve(arguments.options.url);
  RunningJob running({}, console);
  const advise::Report report = advise::Advise(arguments.options, running.job());
  running.Finish();
  const document::Document page = Present(report);
  console.Print(arguments.pages.Deliver(page, ToText(page)), ToJson(report), running.job().notes());
  if (report.has_problems()) console.ReportProblems();
}

}  // namespace

void AddAdviseCommand(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  advise::Options& options = arguments->options;
  CLI::App& command = *app.add_subcommand(
      "advise", "Say what makes a query slow, and rewrite it where that is safe");
  command.add_option("DB", options.url, "A postgresql:// URL or @name")->required();
  command.add_option("FILE", options.file, "A file with one statement, or -")->required();
  command.add_flag("--analyze", options.analyze, "Run the query, and show the time of each step");
  command.add_flag("--check", options.check, "Run the query and its rewrite, and compare them");
  AddQueryBounds(command, options.bounds);
  arguments->common.AddTo(command, console);
  arguments->pages.AddTo(command);
  SetExamples(command, kExamples);
  command.callback([arguments, &console] { Run(*arguments, console); });
}

}  // namespace caravan::cli
