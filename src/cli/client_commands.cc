// The clients of a running service: submit and jobs.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/client_reports.h"
#include "cli/diff_options.h"
#include "cli/running_job.h"
#include "service/api/client.h"
#include "service/config/endpoint.h"
#include "service/config/places.h"
#include "service/views.h"

namespace caravan::cli {
namespace {

using namespace std::chrono_literals;
using service::api::Client;
using service::api::PercentEncode;
using Clock = std::chrono::steady_clock;

constexpr const char* kFindingTheService = R"(

The service is at --url, or else where caravan.toml says that it listens. The token is that in
CARAVAN_TOKEN, or else one of that file's.)";

constexpr const char* kSubmitExamples = R"(Examples:
  caravan submit etl dds.orders --wait
  caravan submit etl dds.orders --id load-orders-812 --key id --diff-table diffs.orders \
      --diff-column processed_dttm --diff-value '2026-01-31 04:05:06'

Exits with 1 if the event has failed, and with 3 if it is still under way at --timeout.)";

constexpr const char* kJobsExamples = R"(Examples:
  caravan jobs --state failed
  caravan jobs retry 812 813
  caravan jobs cancel 815)";

// Long enough for the service to restart.
constexpr auto kPatience = 10s;
constexpr std::chrono::milliseconds kLongestPause = 1s;

std::string UrlOf(const service::Endpoint& endpoint) {
  const bool has_tls = !endpoint.tls_certificate.empty();
  std::string host = endpoint.host;
  if (host == "0.0.0.0") host = "127.0.0.1";
  if (host == "::") host = "::1";
  if (host.find(':') != std::string::npos) host = fmt::format("[{}]", host);
  // A certificate is seldom for an address.
  if (has_tls && !endpoint.hosts.empty()) host = endpoint.hosts.front();
  return fmt::format("{}://{}:{}", has_tls ? "https" : "http", host, endpoint.port);
}

struct Whereabouts {
  std::string url;
  std::string config;

  void AddTo(CLI::App& command, Console& console) {
    command.option_defaults()->group("Running");
    command.add_option("--url", url, "The service, such as https://caravan.example.com:8080")
        ->type_name("URL")
        ->envname("CARAVAN_URL");
    command.add_option("--config", config, "The service's file; by default caravan.toml")
        ->type_name("FILE");
    command.add_flag("--json", console.json, "Print the outcome as one JSON document");
    command.add_flag("-q,--quiet", console.quiet, "Print no summary");
  }

  [[nodiscard]] Client Connect(const Job& job) const {
    // A proxy from the environment would be sent the token.
    setenv("no_proxy", "*", 1);
    std::string token = storage::EnvironmentVariable("CARAVAN_TOKEN");
    // The file's tokens go only to the file's address.
    if (!url.empty()) return {url, token, job.stop_token()};

    const std::string path = service::ConfigPath(config);
    if (!std::filesystem::exists(path)) {
      throw Error(ErrorKind::kUsage, fmt::format("there is no {} to find the service by", path),
                  "give its address with --url or CARAVAN_URL");
    }
    const service::Endpoint endpoint = service::ReadEndpoint(path);
    if (token.empty() && !endpoint.tokens.empty()) {
      token = std::ranges::max(endpoint.tokens, {}, &service::Token::is_operator).secret;
    }
    return {UrlOf(endpoint), token, job.stop_token()};
  }
};

struct SubmitArguments {
  Whereabouts service;
  std::string id;
  std::string source;
  std::string table;
  std::vector<std::string> partitions;
  std::vector<std::string> key;
  backup::Diff diff;
  std::string queue;
  bool wait = false;
  std::optional<std::chrono::microseconds> timeout;

  [[nodiscard]] Json AsEvent() const {
    Json event = {{"id", id.empty() ? RandomId() : id},
                  {"source", source.substr(source.starts_with('@') ? 1 : 0)},
                  {"table", table},
                  {"partitions", partitions},
                  {"queue", queue}};
    if (diff.table.empty()) return event;
    event["diff"] = {{"table", diff.table},
                     {"column", diff.column},
                     {"value", diff.value},
                     {"previous", diff.previous},
                     {"valid", !diff.invalid},
                     {"key", key},
                     {"delete_filter", diff.delete_filter},
                     {"rows", diff.rows ? Json(*diff.rows) : Json()}};
    return event;
  }
};

/// Makes a call that is safe to repeat, until the service answers or `deadline` has passed.
Json Insist(const std::function<Json()>& call, Clock::time_point deadline, const Job& job) {
  for (bool is_first = true;; is_first = false) {
    try {
      return call();
    } catch (const service::api::Unavailable& failure) {
      if (Clock::now() >= deadline) throw;
      if (is_first) job.Log(fmt::format("{}; trying again", failure.what()));
      job.Sleep(kLongestPause / 4);
    }
  }
}

void Submit(const SubmitArguments& given, Console& console) {
  RunningJob running({}, console, true);
  const Job& job = running.job();
  Client client = given.service.Connect(job);
  const auto start = Clock::now();
  const auto deadline = given.timeout ? start + *given.timeout : Clock::time_point::max();
  const Json sent = given.AsEvent();
  const std::string id = sent["id"];
  const auto post = [&] {
    try {
      return client.Post("/events", sent);
    } catch (const service::api::Unavailable&) {
      console.SetAftermath("it may have arrived even so; to send it again, give --id " +
                           Excerpt(id));
      throw;
    }
  };
  Json event = Insist(post, given.timeout ? deadline : start + kPatience, job);

  std::set<std::string> told;
  const auto is_open = [&] { return event["state"] == "queued" || event["state"] == "running"; };
  console.SetAftermath(fmt::format("the service has accepted it as event {}", Excerpt(id)));
  for (auto pause = 20ms; given.wait && is_open() && Clock::now() < deadline;
       pause = std::min(pause * 3 / 2, kLongestPause)) {
    for (const std::string& obstacle : ListObstacles(event)) {
      if (told.insert(obstacle).second) job.Log(obstacle);
    }
    job.Sleep(pause);
    event = Insist([&] { return client.Get("/events/" + PercentEncode(id)); }, deadline, job);
  }
  if (given.wait && is_open()) console.ReportProblems();
  console.SetAftermath("");
  PrintEvent(event, console);
}

void AddSubmit(CLI::App& app, Console& console) {
  const auto given = std::make_shared<SubmitArguments>();
  CLI::App& command = *app.add_subcommand("submit", "Tell the service that a table has changed");
  command.add_option("SOURCE,--source", given->source, "The source of a [[mirror]], by its name")
      ->required();
  command.add_option("TABLE,--table", given->table, "The table, with its schema")->required();
  command.option_defaults()->group("The event");
  command.add_option("--id", given->id, "The same id twice is one event; by default a random one")
      ->type_name("ID")
      ->check([](const std::string& id) { return id.empty() ? "it is empty" : ""; });
  AddList(command, "--partition", given->partitions, "TABLE", "Just these partitions have changed");
  command.add_option("--queue", given->queue, "A [[queue]]; by default their patterns decide")
      ->type_name("NAME");
  command.add_flag("--wait", given->wait, "Wait until every target has applied it");
  AddParsed(command, "--timeout", "TIME",
            "How long to wait for that, or for a service that is down",
            [given](const std::string& text) { given->timeout = ParseDuration(text); });
  CLI::Option& diff = AddDiffOptions(command, given->diff);
  diff.excludes("--partition");
  AddNames(command, "--key", given->key, "What the diff deletes by");
  command.get_option("--key")->needs(&diff);
  given->service.AddTo(command, console);
  SetExamples(command, std::string(kSubmitExamples) + kFindingTheService);
  command.callback([given, &console] { Submit(*given, console); });
}

struct JobsArguments {
  Whereabouts service;
  std::string action = "list";
  std::vector<int64_t> ids;
  std::string filter;  // `&state=failed`
  int limit = 50;
};

void ListJobs(const JobsArguments& given, Client& client, Console& console) {
  Json jobs = Json::array();
  std::string after;
  do {
    const auto limit = std::min<int64_t>(given.limit - std::ssize(jobs), service::kMaxPage);
    const Json page = client.Get(
        fmt::format("/jobs?limit={}&after={}{}", limit, PercentEncode(after), given.filter));
    jobs.insert(jobs.end(), page.at("jobs").begin(), page.at("jobs").end());
    after = page.at("next").is_null() ? "" : page["next"].get<std::string>();
  } while (!after.empty() && std::ssize(jobs) < given.limit);
  std::vector<std::string> notes;
  if (!after.empty()) notes.emplace_back("there are older jobs; --limit lists more");
  PrintJobs(jobs, notes, console);
}

/// One that is refused does not stop the others.
void TakeJobs(const JobsArguments& given, Client& client, Console& console) {
  Json jobs = Json::array();
  std::vector<std::string> refusals;
  for (const int64_t id : given.ids) {
    const std::string path = fmt::format("/jobs/{}", id);
    try {
      jobs.push_back(given.action == "list"
                         ? client.Get(path)
                         : client.Post(path + "/" + given.action, Json::object()));
    } catch (const Error& error) {
      if (given.ids.size() == 1 || error.kind() == ErrorKind::kCancelled) throw;
      refusals.push_back(fmt::format("job {}: {}", id, error.what()));
      console.ReportFailure();
    }
  }
  PrintJobs(jobs, refusals, console);
}

void RunJobs(const JobsArguments& given, Console& console) {
  if (given.action != "list" && given.ids.empty()) {
    throw Error(ErrorKind::kUsage, fmt::format("{} needs the id of a job", given.action),
                "`caravan jobs` lists them");
  }
  if (!given.ids.empty() && !given.filter.empty()) {
    throw Error(ErrorKind::kUsage, "give either ids or filters, and not both");
  }
  RunningJob running({}, console, true);
  Client client = given.service.Connect(running.job());
  (given.ids.empty() ? ListJobs : TakeJobs)(given, client, console);
}

void AddJobs(CLI::App& app, Console& console) {
  const auto given = std::make_shared<JobsArguments>();
  CLI::App& command =
      *app.add_subcommand("jobs", "List the service's jobs, or retry or cancel some");
  command.add_option("ACTION", given->action, "list, retry or cancel; by default list")
      ->option_text(" ")
      ->check(CLI::IsMember({"list", "retry", "cancel"}));
  command.add_option("ID", given->ids, "The jobs");
  command.option_defaults()->group("Which jobs to list");
  const auto add_filter = [&](const std::string& name, const char* kind, const char* help) {
    AddParsed(command, "--" + name, kind, help, [given, name](const std::string& value) {
      given->filter += fmt::format("&{}={}", name, PercentEncode(value));
    });
  };
  add_filter("state", "STATE", "queued, running, done, failed or cancelled");
  add_filter("kind", "KIND", "backup, restore, copy, rebase or expire");
  add_filter("place", "NAME", "Those from this source, or to this target");
  add_filter("queue", "NAME", "Those in this queue");
  add_filter("table", "TABLE", "Those of this table");
  command.add_option("--limit", given->limit, "At most so many, the newest; by default 50")
      ->option_text("N")
      ->check(CLI::Range(1, 100'000));
  given->service.AddTo(command, console);
  SetExamples(command, std::string(kJobsExamples) + kFindingTheService);
  command.callback([given, &console] { RunJobs(*given, console); });
}

}  // namespace

void AddClientCommands(CLI::App& app, Console& console) {
  AddSubmit(app, console);
  AddJobs(app, console);
}

}  // namespace caravan::cli
