#include "cli/client_reports.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/names.h"
#include "health/document/document.h"

namespace caravan::cli {
namespace {

using Style = document::Table::Style;

/// Empty for null.
std::string Text(const Json& object, const char* key) {
  const Json& value = object.at(key);
  if (value.is_null()) return {};
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string StateOf(const Json& job) {
  if (!job.at("retry_at").is_null()) return "retrying";
  if (job.at("progress").is_null()) return Text(job, "state");
  return fmt::format("running {:.0f}%", job["progress"].get<double>() * 100);
}

}  // namespace

std::vector<std::string> ListObstacles(const Json& event) {
  std::vector<std::string> obstacles;
  const auto add = [&](const Json& step) {
    const std::string error = Text(step, "error");
    if (!error.empty()) obstacles.push_back(fmt::format("{}: {}", Text(step, "name"), error));
  };
  add(event.at("backup"));
  for (const Json& step : event.at("targets")) add(step);
  return obstacles;
}

void PrintEvent(const Json& event, Console& console) {
  document::Table steps{.columns = {{"work"}, {"place"}, {"state"}, {"job", Style::kNumber}, {""}}};
  std::string to_retry;
  const auto add = [&](const char* work, const Json& step) {
    const std::string state = Text(step, "state");
    steps.rows.push_back({work, Text(step, "name"), state, Text(step, "job"), Text(step, "error")});
    if (state == "failed" || state == "cancelled") to_retry += Clause(" {}", Text(step, "job"));
  };
  add("backup", event.at("backup"));
  for (const Json& step : event.at("targets")) add("restore", step);
  for (const Json& step : event.at("copies")) add("copy", step);

  const std::string name = fmt::format("event {} of {}", Text(event, "id"), Text(event, "table"));
  if (event.at("state") == "failed") {
    console.ReportFailure();
    if (!console.json) {
      throw Error(fmt::format("{} has failed: {}", name, Text(event, "error")),
                  Clause("once that is mended, run caravan jobs retry{}", to_retry));
    }
  }
  const std::string title = fmt::format("{} is {}{}", name, Text(event, "state"),
                                        Clause(", in version {}", Text(event, "version")));
  console.Print(document::ToText({.title = title, .sections = {{.blocks = {steps}}}}), event, {});
}

void PrintJobs(const Json& jobs, const std::vector<std::string>& notes, const Console& console) {
  document::Table table{.columns = {{"job", Style::kNumber},
                                    {"state"},
                                    {"kind"},
                                    {"place"},
                                    {"table"},
                                    {"rows", Style::kNumber},
                                    {"queued"},
                                    {""}}};
  for (const Json& job : jobs) {
    const std::string error = Text(job, "error");
    table.rows.push_back({Text(job, "id"), StateOf(job), Text(job, "kind"), Text(job, "place"),
                          Text(job, "table"), Count(job.at("rows").get<int64_t>()),
                          Text(job, "created").substr(0, 19) + 'Z',
                          error.empty() ? Text(job, "outcome") : error});
  }
  document::Document listing{.title = Count(std::ssize(jobs), "job")};
  if (!jobs.empty()) listing.sections.push_back({.blocks = {table}});
  console.Print(document::ToText(listing), {{"jobs", jobs}}, notes);
}

}  // namespace caravan::cli
