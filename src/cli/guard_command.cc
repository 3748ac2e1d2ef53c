#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <deque>
#include <nlohmann/json.hpp>

#include "cli/common_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/error.h"
#include "health/guard/guard.h"
#include "pg/url.h"

namespace caravan::cli {
namespace {

namespace guard = health::guard;

constexpr const char* kExamples = R"(Examples:
  caravan guard postgresql://host/shop --rules guard.toml --once
  caravan guard @prod --rules guard.toml --apply --record guard.jsonl

A file of rules:
  [exempt]
  roles = ["etl"]

  [[rule]]
  name = "runaway"
  spill_bytes = "500GiB"
  action = "cancel"

The limits are run_time, idle_in_transaction, blocking, export_time, spill_bytes,
spill_files and concurrent_queries. The actions are log, cancel, terminate and move.
With --once it exits with 3 if a rule was broken, or could not be checked.)";

struct Request {
  guard::Options options;
  std::string rules;
  CommonOptions common;
};

void Run(Request& request, Console& console) {
  constexpr size_t kMostKept = 10'000;  // It may run for months.
  guard::Options& options = request.options;
  options.url = request.common.Resolve(options.url);
  if (!pg::IsDatabaseUrl(options.url)) throw Error(ErrorKind::kUsage, "guard needs a database");
  options.rules = guard::ReadRules(request.rules);

  RunningJob running({}, console, true);
  std::deque<std::string> events;
  int64_t count = 0;
  int64_t done = 0;
  guard::Watch(options, running.job(), [&](const guard::Event& event) {
    ++count;
    if (event.outcome == guard::Event::Outcome::kDone) ++done;
    events.push_back(guard::ToJson(event));
    if (events.size() > kMostKept) events.pop_front();
    if (console.json) return console.Log(guard::Describe(event));
    // Even with --quiet, since this may be the only record.
    Console().Print(
        fmt::format("{}Z {}\n", FormatTime(event.time).substr(0, 19), guard::Describe(event)), {},
        {});
  });

  Json document = {{"apply", options.apply},
                   {"breaches", count},
                   {"done", done},
                   {"seconds", running.Finish()},
                   {"actions", Json::array()}};
  for (const std::string& event : events) document["actions"].push_back(Json::parse(event));
  std::string summary = "No session broke a rule\n";
  if (count > 0) {
    summary = fmt::format("Rules were broken {}; {}\n", Count(count, "time"),
                          options.apply ? Count(done, "action") + " taken"
                                        : "nothing was done, as there was no --apply");
  }
  console.Print(summary, std::move(document), running.job().notes());
  if (options.once && (count > 0 || !running.job().notes().empty())) console.ReportProblems();
}

}  // namespace

void AddGuardCommand(CLI::App& app, Console& console) {
  const auto request = std::make_shared<Request>();
  guard::Options& options = request->options;
  CLI::App& command =
      *app.add_subcommand("guard", "Watch the sessions, and stop those that break your rules");
  command.add_option("DB", options.url, "A postgresql:// URL or @name")->required();
  command.add_option("--rules", request->rules, "The rules, in TOML")
      ->type_name("FILE")
      ->required();
  command.add_flag("--apply", options.apply, "Take the actions; without it they are only reported");
  command.add_flag("--once", options.once, "Look once, and exit");
  AddParsed(command, "--every", "TIME", "How often to look; by default 5s",
            [&options](const std::string& text) {
              options.every = ParseDuration(text);
              if (options.every >= std::chrono::milliseconds(10)) return;
              throw Error(ErrorKind::kUsage, "--every must be at least 10ms");
            })
      ->excludes("--once");
  command.add_option("--record", options.record, "Append each action here, as a line of JSON")
      ->type_name("FILE");
  request->common.AddTo(command, console);
  SetExamples(command, kExamples);
  command.callback([request, &console] { Run(*request, console); });
}

}  // namespace caravan::cli
