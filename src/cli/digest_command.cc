#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cli/common_options.h"
#include "cli/page_options.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "core/error.h"
#include "health/digest/digest.h"
#include "health/digest/log_time.h"

namespace caravan::cli {
namespace {

namespace digest = health::digest;

constexpr const char* kExamples = R"(Examples:
  caravan digest /data/coordinator/pg_log --since 7d --html week.html
  caravan digest 'log/*.json.zst' --since 2026-01-01 --until 2026-02-01 > january.md
  caravan digest postgresql://prod/shop)";

struct Arguments {
  digest::Options options;
  CommonOptions common;
  PageOptions pages;
};

/// A time, or how long ago that was.
Time ParseMoment(const std::string& text) {
  return text.find('-') == std::string::npos ? Now() - ParseDuration(text) : ParseTime(text);
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// `object`, with the cost's figures added.
Json With(const digest::Cost& cost, Json object) {
  object.update({{"calls", cost.calls},
                 {"seconds", cost.seconds},
                 {"mean_seconds", cost.mean_seconds()},
                 {"max_seconds", cost.max_seconds},
                 {"errors", cost.errors},
                 {"cancelled", cost.cancelled},
                 {"temp_bytes", cost.temp_bytes},
                 {"lock_seconds", cost.lock_seconds}});
  return object;
}

Json ToJson(const std::vector<digest::Shape>& shapes) {
  Json all = Json::array();
  for (const digest::Shape& shape : shapes) {
    Json& each = all.emplace_back(With(shape.cost, {{"id", shape.id}, {"query", shape.text}}));
    each["partial"] = shape.partial;
    if (!shape.last_error.empty()) each["sqlstate"] = shape.last_error;
    if (!shape.slowest.empty()) each["example"] = shape.slowest;
    for (const auto& [user, cost] : shape.users)
      each["users"].push_back(With(cost, {{"user", user}}));
    for (const auto& [rule, text] : shape.advice) {
      each["advice"].push_back({{"rule", rule}, {"text", text}});
    }
  }
  return all;
}

Json ToJson(const digest::Report& report, double seconds) {
  Json users = Json::array();
  for (const digest::User& user : report.users) {
    users.emplace_back(With(user.cost, {{"user", user.name}}))["shapes"] = ToJson(user.shapes);
  }
  Json clients = Json::array();
  for (const digest::CatalogClient& client : report.catalog_clients) {
    clients.push_back(
        With(client.cost, {{"user", client.user},
                           {"application", TextOrNull(client.application)},
                           {"host", TextOrNull(client.host)},
                           {"database", client.database},
                           {"storm", client.is_storm},
                           {"per_day", client.per_day ? Json(*client.per_day) : Json()},
                           {"example", client.example}}));
  }
  return {{"first", TextOrNull(report.first)},
          {"last", TextOrNull(report.last)},
          {"files", report.files},
          {"bytes", report.bytes},
          {"records", report.records},
          {"damaged", report.damaged},
          {"total", With(report.total, Json::object())},
          {"shapes", ToJson(report.shapes)},
          {"failing", ToJson(report.failing)},
          {"users", users},
          {"catalog_clients", clients},
          {"seconds", seconds}};
}

void Run(Arguments& arguments, Console& console) {
  for (std::string& place : arguments.options.places) place = arguments.common.Resolve(place);
  RunningJob running(arguments.common.Settle(), console);
  const digest::Report report = digest::Digest(arguments.options, running.job());
  const double seconds = running.Finish();
  const std::vector<std::string> notes = running.job().notes();
  const document::Document page = Present(report, notes);
  const std::string text =
      arguments.pages.Deliver(page, arguments.pages.empty() ? ToMarkdown(page) : "");
  // A printed page holds the notes itself.
  console.Print(text, ToJson(report, seconds),
                text.empty() || console.json ? notes : std::vector<std::string>());
}

}  // namespace

void AddDigestCommand(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  digest::Options& options = arguments->options;
  CLI::App& command = *app.add_subcommand(
      "digest", "Report the worst queries in a server's logs or in pg_stat_statements");
  command
      .add_option("SOURCE", options.places,
                  "Log files, folders, globs or -; or one postgresql:// URL or @name")
      ->required();
  AddParsed(command, "--since", "TIME", "Such as 7d ago, or '2026-01-31 04:00+01'; UTC if no zone",
            [&options](const std::string& text) { options.since = ParseMoment(text); });
  AddParsed(command, "--until", "TIME", "The end of the period, likewise",
            [&options](const std::string& text) { options.until = ParseMoment(text); });
  AddParsed(command, "--log-offset", "+HH:MM", "The logs' zone, if its name is ambiguous",
            [&options](const std::string& text) {
              options.log_offset = digest::ParseOffset(text);
              if (options.log_offset) return;
              throw Error(ErrorKind::kUsage, Excerpt(text) + " is not an offset from UTC",
                          "write it as +08 or -03:30");
            });
  command.add_option("--top", options.top, "How many shapes and users to show; by default 20")
      ->option_text("N")
      ->check(CLI::Range(1, 4000));
  command.add_flag("--literals", options.literals,
                   "Also show a statement of each shape as it was written");
  arguments->common.AddTo(command, console);
  AddParsed(
      command, "--memory", "SIZE", "Twice the longest record; by default 256MiB",
      [arguments](const std::string& text) { arguments->common.limits.memory = ParseSize(text); });
  arguments->pages.AddTo(command);
  SetExamples(command, kExamples);
  command.callback([arguments, &console] { Run(*arguments, console); });
}

}  // namespace caravan::cli
