#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/common_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/error.h"
#include "health/doctor/doctor.h"
#include "health/document/save.h"
#include "pg/url.h"

namespace caravan::cli {
namespace {

namespace doctor = health::doctor;

constexpr const char* kExamples = R"(Examples:
  caravan doctor postgresql://host/shop
  caravan doctor @prod --html report.html --min-size 1GiB
  caravan doctor @prod --only skew,distribution-key --json

It changes nothing. Exits with 3 if there is a warning or worse.)";

struct Request {
  doctor::Options options;
  warehouse::Access access;
  std::string html;
  bool all = false;
  CommonOptions common;
};

void Run(Request& request, Console& console) {
  doctor::Options& options = request.options;
  options.url = request.common.Resolve(options.url);
  if (!pg::IsDatabaseUrl(options.url)) throw Error(ErrorKind::kUsage, "doctor needs a database");
  options.listen = request.access.listen;
  options.advertise = request.access.advertise;
  options.tls_folder = request.access.tls_folder;
  options.allow_plaintext = request.access.allow_plaintext;
  if (request.html == "-") console.LeaveStdoutAlone();

  RunningJob running({}, console);
  const doctor::Report report = doctor::Examine(options, running.job());
  running.Finish();
  if (!request.html.empty()) document::Save(doctor::ToHtml(report), request.html);
  console.Print(doctor::ToText(report, request.all), Json::parse(doctor::ToJson(report)), {});
  if (report.has_problems()) console.ReportProblems();
}

void AddThresholds(CLI::App& command, doctor::Options& options) {
  const auto add = [&](const char* name, doctor::Options::Duration& time, const char* help) {
    AddParsed(command, name, "TIME", help,
              [&time](const std::string& text) { time = ParseDuration(text); });
  };
  add("--timeout", options.timeout, "For each check; by default 30s");
  command.option_defaults()->group("What is worth a warning");
  add("--idle-for", options.idle_for, "A transaction idle or prepared this long; by default 5m");
  add("--open-for", options.open_for, "A transaction open this long; by default 1h");
  add("--blocked-for", options.blocked_for, "A wait for a lock this long; by default 30s");
  add("--export-for", options.export_for, "An export in one stream this long; by default 1m");
  AddParsed(command, "--min-size", "SIZE", "A table, skew or bloat this large; by default 1MiB",
            [&options](const std::string& text) { options.min_size = ParseSize(text); });
  AddList(command, "--fast-tablespace", options.fast_tablespaces, "NAME",
          "One on fast disks, if its name or random_page_cost does not tell");
  AddList(command, "--slow-tablespace", options.slow_tablespaces, "NAME", "One on slow disks");
}

}  // namespace

void AddDoctorCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<Request>();
  doctor::Options& options = request->options;
  CLI::App& command =
      *app.add_subcommand("doctor", "Find what slows or endangers a cluster, and how to fix it");
  command.add_option("DB", options.url, "A postgresql:// URL or @name")->required();
  command.add_option("--html", request->html, "Also write the report as one page, with charts")
      ->type_name("FILE");
  command.add_flag("--all", request->all, "Print every finding, and not just each check's first 5");
  AddNames(command, "--only", options.only, "Run just these checks");
  AddNames(command, "--skip", options.skipped, "Leave out these checks");
  AddThresholds(command, options);
  AddAccessOptions(command, request->access);
  command.remove_option(command.get_option("--route"));  // It tries them all.
  request->common.AddTo(command, console);
  SetExamples(command, kExamples);
  command.callback([request, &console] { Run(*request, console); });
}

}  // namespace caravan::cli
