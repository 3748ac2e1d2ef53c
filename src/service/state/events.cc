#include "service/state/events.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "service/state/jobs.h"
#include "service/state/paging.h"
#include "service/state/tables.h"

namespace caravan::service {
namespace {

using Json = nlohmann::json;
using Reason = Refusal::Reason;

constexpr size_t kMostIdBytes = 256;
constexpr size_t kMostValueBytes = 1024;

void RequireText(std::string_view field, const std::string& text, size_t most, bool may_be_empty) {
  const auto refuse = [&](const std::string& problem) {
    throw Refusal(Reason::kInvalid, fmt::format("{} {}", field, problem));
  };
  if (text.empty() && !may_be_empty) refuse("must not be empty");
  if (text.size() > most) refuse(fmt::format("is longer than {} bytes", most));
  if (text.find('\0') != std::string::npos) refuse("has a NUL character");
}

TableName ParseName(std::string_view field, const std::string& text) {
  RequireText(field, text, kMostValueBytes, false);
  try {
    if (TablePattern(text).has_wildcards())
      throw Error(Excerpt(text) + " is a pattern, not a name");
    TableName name = TableName::Parse(text);
    if (std::max(name.schema.size(), name.name.size()) <= kMaxNameBytes) return name;
    throw Error(fmt::format("{} is longer than {} bytes", Excerpt(text), kMaxNameBytes));
  } catch (const Error& error) {
    throw Refusal(Reason::kInvalid, fmt::format("{}: {}", field, error.what()), error.hint());
  }
}

std::string Encode(const Event& event) {
  Json body = {{"source", event.source}, {"table", event.table}};
  if (!event.partitions.empty()) body["partitions"] = event.partitions;
  if (!event.queue.empty()) body["queue"] = event.queue;
  if (const auto& diff = event.diff) {
    body["diff"] = {{"table", diff->table},
                    {"column", diff->column},
                    {"value", diff->value},
                    {"previous", diff->previous},
                    {"valid", diff->valid},
                    {"key", diff->key},
                    {"delete_filter", diff->delete_filter}};
    if (diff->rows) body["diff"]["rows"] = *diff->rows;
  }
  return body.dump();
}

Event Decode(const std::string& id, const std::string& text) {
  const Json body = Json::parse(text);
  Event event{.id = id,
              .source = body.at("source"),
              .table = body.at("table"),
              .partitions = body.value("partitions", std::vector<std::string>()),
              .queue = body.value("queue", "")};
  if (const auto diff = body.find("diff"); diff != body.end()) {
    event.diff = {diff->at("table"),        diff->at("column"), diff->at("value"),
                  diff->at("previous"),     diff->at("valid"),  diff->at("key"),
                  diff->at("delete_filter")};
    if (diff->contains("rows")) event.diff->rows = diff->at("rows").get<int64_t>();
  }
  return event;
}

std::string ChooseStore(const Config& config, const Event& event, const TableName& table) {
  std::set<std::string> stores;
  for (const Mirror& mirror : config.mirrors) {
    if (mirror.source == event.source && mirror.Covers(table)) stores.insert(mirror.store);
  }
  if (stores.size() == 1) return *stores.begin();
  if (std::ranges::count(config.mirrors, event.source, &Mirror::source) == 0) {
    throw Refusal(Reason::kInvalid, "source is not the source of any [[mirror]]",
                  "give its name in [places]");
  }
  throw Refusal(Reason::kInvalid,
                stores.empty()
                    ? fmt::format("no [[mirror]] of {} covers {}", event.source, event.table)
                    : fmt::format("{} is covered by mirrors into both {} and {}", event.table,
                                  *stores.begin(), *stores.rbegin()),
                "mend `tables` or `exclude` in the configuration");
}

constexpr std::string_view kViews = R"(
  SELECT number, e.id, body, e.state, accepted, e.finished, e.table_id,
         b.id, b.state, b.error, b.finished, b.store, b.version
  FROM events e {} JOIN jobs b ON b.id = job WHERE {})";

Step StepOf(std::string place, const sqlite::Row& row, size_t first) {
  Step step{std::move(place), Named<State>(kStateNames, row.Text(first + 1)), row.Int(first),
            row.Text(first + 2), row.MaybeTime(first + 3)};
  if (step.state == State::kCancelled) step.error = fmt::format("job {} was cancelled", step.job);
  return step;
}

EventView ViewOf(const Books& books, const sqlite::Row& row) {
  EventView view{.event = Decode(row.Text(1), row.Text(2)),
                 .state = Named<State>(kStateNames, row.Text(3)),
                 .store = row.Text(11),
                 .accepted = row.When(4),
                 .finished = row.MaybeTime(5),
                 .version = row.Int(12)};
  view.backup = StepOf(view.event.source, row, 7);
  if (view.backup.state != State::kDone) {
    if (view.state == State::kFailed) view.error = view.backup.error;
    for (const std::string& target :
         books.config.TargetsOf(view.store, TableName::Parse(view.event.table)))
      view.targets.push_back({target});
    if (const auto shelf = books.config.shelves.find(view.store);
        shelf != books.config.shelves.end()) {
      for (const std::string& copy : shelf->second.copies) view.copies.push_back({copy});
    }
    return view;
  }
  for (const sqlite::Row& next : books.db.Query(R"(
         SELECT kind, place, id, state, error, finished FROM deliveries JOIN jobs ON id = job
         WHERE backup = ?1 ORDER BY place)",
                                                {view.backup.job})) {
    const bool is_copy = next.Text(0) == "copy";
    const Step& step =
        (is_copy ? view.copies : view.targets).emplace_back(StepOf(next.Text(1), next, 2));
    if (!is_copy && view.error.empty() && step.state >= State::kFailed)
      view.error = fmt::format("{}: {}", step.place, step.error);
  }
  return view;
}

}  // namespace

Event Normalize(Event event) {
  RequireText("id", event.id, kMostIdBytes, false);
  RequireText("source", event.source, kMostIdBytes, false);
  TableName table = ParseName("table", event.table);
  if (table.schema.empty()) table.schema = "public";
  event.table = table.label();
  for (std::string& partition : event.partitions)
    partition = ParseName("partitions", partition).label();
  if (!event.diff) return event;
  Event::Diff& diff = *event.diff;
  // One that is not valid need say nothing more.
  if (diff.valid || !diff.table.empty()) diff.table = ParseName("diff.table", diff.table).label();
  RequireText("diff.column", diff.column, kMaxNameBytes, !diff.valid);
  RequireText("diff.value", diff.value, kMostValueBytes, !diff.valid);
  RequireText("diff.previous", diff.previous, kMostValueBytes, true);
  RequireText("diff.delete_filter", diff.delete_filter, kMostValueBytes, true);
  for (const std::string& column : diff.key) RequireText("diff.key", column, kMaxNameBytes, false);
  if (diff.rows.value_or(0) < 0) throw Refusal(Reason::kInvalid, "diff.rows must not be negative");
  return event;
}

bool Accept(const Books& books, const Event& event) {
  if (const auto known = books.db.Find("SELECT body FROM events WHERE id = ?1", {event.id})) {
    if (Decode(event.id, known->Text(0)) == event) return false;
    throw Refusal(
        Reason::kConflict,
        fmt::format("there is already an event {}, which says something else", Excerpt(event.id)),
        "give each run of a job an id of its own");
  }
  const TableName name = TableName::Parse(event.table);
  const std::string store = ChooseStore(books.config, event, name);
  if (!event.queue.empty() &&
      std::ranges::count(books.config.queues, event.queue, &Queue::label) == 0)
    throw Refusal(Reason::kInvalid, "there is no [[queue]] called " + Excerpt(event.queue));

  const int64_t table = TableId(books, store, name);
  AlignTargets(books, table);
  Order order{.place = event.source,
              .store = store,
              .table = table,
              .cause = "event",
              .asked = event.queue,
              .since = books.now,
              .events = 1};
  if (!event.diff && event.partitions.empty())
    order.weight =
        books.db.Find("SELECT weight FROM tables WHERE id = ?1", {table}).value().MaybeInt(0);
  books.db.Run("INSERT INTO events (id, table_id, job, body, accepted) VALUES (?1, ?2, ?3, ?4, ?5)",
               {event.id, table, Enqueue(books, order), Encode(event), books.now});
  UpdateLag(books, table);
  return true;
}

std::vector<Event> EventsOf(const Books& books, int64_t job, int64_t most) {
  std::vector<Event> events;
  for (const sqlite::Row& row : books.db.Query(
           "SELECT id, body FROM events WHERE job = ?1 ORDER BY number LIMIT ?2", {job, most})) {
    events.push_back(Decode(row.Text(0), row.Text(1)));
  }
  return events;
}

EventView GetEvent(const Books& books, const std::string& id) {
  if (const auto row = books.db.Find(fmt::format(kViews, "", "e.id = ?1"), {id}))
    return ViewOf(books, *row);
  throw Refusal(Reason::kNotFound, "there is no event " + Excerpt(id));
}

Page<EventView> ListEvents(const Books& books, const EventFilter& filter, const Paging& paging) {
  std::string condition = "number < ?1";
  if (filter.state) condition += " AND e.state = ?3";
  if (!filter.table.empty()) condition += fmt::format(" AND e.table_id IN ({})", TablesNamedSql(4));
  const auto rows =
      books.db.Query(fmt::format(kViews, filter.table.empty() ? "" : "INDEXED BY events_by_table",
                                 condition + " ORDER BY number DESC LIMIT ?2"),
                     {CursorOf(paging), LimitOf(paging) + 1,
                      NameOf(filter.state.value_or(State::kDone)), LabelOf(filter.table)});
  return PageOf<EventView>(rows, paging,
                           [&](const sqlite::Row& row) { return ViewOf(books, row); });
}

}  // namespace caravan::service
