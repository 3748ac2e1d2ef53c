#include "service/api/routes.h"

#include <fmt/format.h>

#include "service/api/documents.h"
#include "service/web/files.h"

namespace caravan::service::api {
namespace {

constexpr int64_t kDay = 24 * 60 * 60;

std::optional<int> SmallInteger(const Parameters& given, std::string_view name, int least,
                                int most) {
  const auto number = given.Integer(name, least, most);
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

int ReadLimit(const Parameters& given) {
  return SmallInteger(given, "limit", 1, kMaxPage).value_or(Paging().limit);
}

Paging ReadPaging(const Parameters& given) { return {given.Text("after"), ReadLimit(given)}; }

int64_t ReadJobId(const Call& call) {
  if (const auto id = ParseInteger(call.path[0])) return *id;
  throw Refusal(Refusal::Reason::kNotFound, "there is no job " + Excerpt(call.path[0]));
}

std::optional<Event::Diff> ReadDiff(const Parameters& event) {
  const auto diff = event.Object(
      "diff", {"table", "column", "value", "previous", "valid", "key", "delete_filter", "rows"});
  if (!diff) return std::nullopt;
  return Event::Diff{.table = diff->Text("table"),
                     .column = diff->Text("column"),
                     .value = diff->TextOrInteger("value"),
                     .previous = diff->TextOrInteger("previous"),
                     .valid = diff->Flag("valid").value_or(true),
                     .key = diff->Texts("key"),
                     .delete_filter = diff->Text("delete_filter"),
                     .rows = diff->Integer("rows", 0)};
}

Response Accepted(Response response, const std::string& location) {
  response.status = Status::kAccepted;
  response.headers.emplace_back("Location", location);
  return response;
}

Response Accepted(const JobView& job) {
  return Accepted(Show(job), fmt::format("/api/v1/jobs/{}", job.id));
}

Response GetHealth(const Call& call) {
  // Anyone may ask, so the cause is only in the overview.
  return call.service.Ailment().empty() ? Response{Status::kOk, "{\"ok\":true}\n"}
                                        : Response{Status::kUnavailable, "{\"ok\":false}\n"};
}

Response GetMetrics(const Call& call) { return Show(call.service.ListMetrics()); }

Response GetSpecification(const Call& /*call*/) {
  return {.body = std::string(web::FindFile("openapi.json").value())};
}

Response GetToken(const Call& call) { return Show(call.caller); }

Response GetOverview(const Call& call) {
  const std::chrono::seconds period(call.given.Integer("period", 60, 30 * kDay).value_or(kDay));
  return Show(call.service.GetOverview(period), call.service.Ailment());
}

Response Submit(const Call& call) {
  const Parameters& given = call.given;
  given.Require({"id", "source", "table"});
  const Event event{.id = given.Text("id"),
                    .source = given.Text("source"),
                    .table = given.Text("table"),
                    .partitions = given.Texts("partitions"),
                    .diff = ReadDiff(given),
                    .queue = given.Text("queue")};
  if (event.id == "." || event.id == "..") {
    throw Refusal(Refusal::Reason::kInvalid, "no URL could lead to an event with that id");
  }
  return Accepted(Show(call.service.Submit(event, call.caller.name).view),
                  "/api/v1/events/" + PercentEncode(event.id));
}

Response ListEvents(const Call& call) {
  const EventFilter filter{call.given.Choice<State>("state", kStateNames),
                           call.given.Text("table")};
  return Show(call.service.ListEvents(filter, ReadPaging(call.given)));
}

Response GetEvent(const Call& call) { return Show(call.service.GetEvent(call.path[0])); }

Response ListJobs(const Call& call) {
  const Parameters& given = call.given;
  const JobFilter filter{.state = given.Choice<State>("state", kStateNames),
                         .kind = given.Choice<JobKind>("kind", kJobKindNames),
                         .queue = given.Text("queue"),
                         .place = given.Text("place"),
                         .table = given.Text("table"),
                         .only_open = given.Flag("open").value_or(false)};
  return Show(call.service.ListJobs(filter, ReadPaging(given)));
}

Response GetJob(const Call& call) { return Show(call.service.GetJob(ReadJobId(call))); }

Response Retry(const Call& call) {
  return Show(call.service.Retry(ReadJobId(call), call.caller.name));
}

Response Cancel(const Call& call) {
  return Show(call.service.Cancel(ReadJobId(call), call.caller.name));
}

Response ListQueues(const Call& call) { return Show(call.service.ListQueues()); }

Response ChangeQueue(const Call& call) {
  const Parameters& given = call.given;
  const QueueChange change{.paused = given.Flag("paused"),
                           .priority = SmallInteger(given, "priority", INT32_MIN, INT32_MAX),
                           .backup = SmallInteger(given, "backup", 1, kMaxLimit),
                           .restore = SmallInteger(given, "restore", 1, kMaxLimit),
                           .copy = SmallInteger(given, "copy", 1, kMaxLimit)};
  return Show(call.service.ChangeQueue(call.path[0], change, call.caller.name));
}

Response ListTables(const Call& call) {
  const TableFilter filter{call.given.Text("search"), call.given.Flag("behind").value_or(false)};
  return Show(call.service.ListTables(filter, ReadPaging(call.given)));
}

Response GetChain(const Call& call) {
  const int64_t before = call.given.Integer("before", 1).value_or(0);
  return Show(call.service.GetChain(call.path[0], call.path[1], before, ReadLimit(call.given)));
}

Response Restore(const Call& call) {
  call.given.Require({"target"});
  const RestoreOrder order{call.path[0], call.path[1], call.given.Text("target"),
                           call.given.Integer("version", 1).value_or(0)};
  return Accepted(call.service.Restore(order, call.caller.name));
}

Response Resume(const Call& call) {
  call.given.Require({"target"});
  const RestoreOrder order{call.path[0], call.path[1], call.given.Text("target")};
  return Accepted(call.service.Resume(order, call.caller.name));
}

Response ListWorkers(const Call& call) { return Show(call.service.ListWorkers()); }

Response ListFindings(const Call& call) { return Show(call.service.ListFindings()); }

Response ListGuardActions(const Call& call) {
  return Show(call.service.ListGuardActions(ReadPaging(call.given)));
}

}  // namespace

std::span<const Route> Routes() {
  using enum Route::Access;
  // clang-format off
  static const std::vector<Route> kRoutes = {
      {"GET", "/healthz", kPublic, GetHealth},
      {"GET", "/metrics", kReader, GetMetrics},
      {"GET", "/api/v1/openapi.json", kPublic, GetSpecification},
      {"GET", "/api/v1/token", kReader, GetToken},
      {"GET", "/api/v1/overview", kReader, GetOverview, {"period"}},
      {"POST", "/api/v1/events", kOperator, Submit,
       {"id", "source", "table", "partitions", "diff", "queue"}},
      {"GET", "/api/v1/events", kReader, ListEvents, {"state", "table", "after", "limit"}},
      {"GET", "/api/v1/events/{id}", kReader, GetEvent},
      {"GET", "/api/v1/jobs", kReader, ListJobs,
       {"state", "kind", "queue", "place", "table", "open", "after", "limit"}},
      {"GET", "/api/v1/jobs/{id}", kReader, GetJob},
      {"POST", "/api/v1/jobs/{id}/retry", kOperator, Retry},
      {"POST", "/api/v1/jobs/{id}/cancel", kOperator, Cancel},
      {"GET", "/api/v1/queues", kReader, ListQueues},
      {"PATCH", "/api/v1/queues/{name}", kOperator, ChangeQueue,
       {"paused", "priority", "backup", "restore", "copy"}},
      {"GET", "/api/v1/tables", kReader, ListTables, {"search", "behind", "after", "limit"}},
      {"GET", "/api/v1/tables/{store}/{table}", kReader, GetChain, {"before", "limit"}},
      {"POST", "/api/v1/tables/{store}/{table}/restore", kOperator, Restore, {"target", "version"}},
      {"POST", "/api/v1/tables/{store}/{table}/resume", kOperator, Resume, {"target"}},
      {"GET", "/api/v1/workers", kReader, ListWorkers},
      {"GET", "/api/v1/findings", kReader, ListFindings},
      {"GET", "/api/v1/guard-actions", kReader, ListGuardActions, {"after", "limit"}},
  };
  // clang-format on
  return kRoutes;
}

}  // namespace caravan::service::api
