#include "replicate/postgres/database.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "pg/url.h"
#include "replicate/journal.h"
#include "replicate/postgres/fingerprint.h"
#include "replicate/postgres/publication.h"
#include "replicate/postgres/requirements.h"
#include "replicate/postgres/retention.h"
#include "replicate/postgres/session.h"
#include "warehouse/postgres/catalog.h"

namespace caravan::replicate::wal {
namespace {

constexpr std::string_view kSlotCharacters = "abcdefghijklmnopqrstuvwxyz0123456789_";

std::string AsSlotName(const std::string& text) {
  std::string name = ToLower(text);
  std::ranges::replace_if(
      name, [](char c) { return kSlotCharacters.find(c) == std::string::npos; }, '_');
  return name.substr(0, kMaxNameBytes);
}

/// The tables that the stream has in the store.
std::vector<Fingerprint> ReadFingerprints(const store::Store* store, const std::string& stream) {
  std::vector<Fingerprint> prints;
  if (store == nullptr) return prints;
  for (const auto& [id, head] : store->state().tables) {
    if (head.stream != stream || head.dropped) continue;
    prints.push_back(Fingerprint::Unpack(store->EntryOf(head).proof));
  }
  return prints;
}

Survey TakeSurvey(pg::Connection& session, const Choice& choice, const std::string& publication) {
  Survey survey = BeginSurvey(session, choice, publication);
  session.Execute("COMMIT");
  return survey;
}

}  // namespace

DatabaseCapture::DatabaseCapture(std::string url, SourceOptions options)
    : url_(std::move(url)), options_(std::move(options)) {
  if (AsSlotName(options_.slot) != options_.slot) {
    throw Error(ErrorKind::kUsage, Excerpt(options_.slot) + " cannot be the name of a slot",
                "use up to 63 small letters, digits and underscores");
  }
  if (options_.publication.size() > kMaxNameBytes) {
    throw Error(ErrorKind::kUsage, Excerpt(options_.publication) + " is longer than 63 bytes");
  }
  const warehouse::TableChoice& given = options_.choice;
  choice_.excluded = {given.excluded.begin(), given.excluded.end()};
  if (given.tables.empty()) choice_.patterns.emplace_back("*");
}

std::string DatabaseCapture::label() const { return pg::DescribeUrl(url_); }

std::string DatabaseCapture::default_store() const {
  return AsSlotName(pg::Connection({url_}, {}).Option("dbname")) + ".store";
}

void DatabaseCapture::FindStream(pg::Connection& session, const store::Store* store,
                                 const std::string& store_id) {
  const std::string database = session.Query("SELECT current_database()")[0].Text(0);
  std::vector<Position> known;
  for (const auto& [name, stream] :
       store != nullptr ? store->state().streams : decltype(store::State::streams)()) {
    if (!IsPostgresStream(name)) continue;
    Position position = Position::Unpack(stream.position);
    if (options_.slot.empty() ? position.history.database == database
                              : position.slot == options_.slot) {
      known.push_back(std::move(position));
    }
  }
  if (known.size() > 1) {
    throw Error(ErrorKind::kUsage,
                fmt::format("the store has the slots {} and {} for a database of this name",
                            known[0].slot, known[1].slot),
                "choose one with --slot");
  }
  position_ =
      known.empty() ? Position{.history = {.database = database}, .slot = options_.slot} : known[0];
  if (position_.slot.empty()) {
    position_.slot = AsSlotName(fmt::format("caravan_{}_{}", store_id.substr(0, 8), database));
  }
  if (position_.lsn != 0 && !options_.publication.empty() &&
      options_.publication != position_.publication) {
    throw Error(ErrorKind::kUsage,
                fmt::format("the slot {} goes with the publication {}", slot(), publication()),
                "leave out --publication, or start afresh with --drop");
  }
  if (!options_.publication.empty()) position_.publication = options_.publication;
  if (position_.publication.empty()) position_.publication = position_.slot;
}

void DatabaseCapture::ResolveChoice(pg::Connection& session, const store::Store* store) {
  const auto prints = ReadFingerprints(store, StreamOf(slot()));
  for (const std::string& text : options_.choice.tables) {
    const TablePattern pattern(text);
    if (pattern.has_wildcards()) {
      choice_.patterns.push_back(pattern);
      continue;
    }
    // The name stands for a table that has been renamed or dropped since, too.
    const size_t before = choice_.names.size();
    const auto relation = postgres::FindRelation(session, TableName::Parse(text));
    if (relation) choice_.names.insert(relation->name);
    for (const Fingerprint& print : prints) {
      if (!relation && pattern.Matches(print.picked_as)) choice_.names.insert(print.picked_as);
    }
    for (const auto& [id, head] :
         store != nullptr ? store->state().tables : decltype(store::State::tables)()) {
      if (!relation && head.dropped && pattern.Matches(head.name)) choice_.names.insert(head.name);
    }
    if (!relation && choice_.names.size() == before) {
      throw Error("there is no table " + TableName::Parse(text).label(),
                  R"(write it as in SQL: schema.table, with "double quotes" round capitals)");
    }
    if (relation) named_.push_back({relation->oid, relation->name});
  }
  for (const Fingerprint& print : prints) {
    if (position_.lsn != 0 && choice_.Picks(print.picked_as)) kept_.insert(print.oid);
  }
}

Plan DatabaseCapture::Prepare(const store::Store* store, const std::string& store_id, Job& job) {
  {
    pg::Connection session({url_}, job.stop_token());  // With the role's own search path.
    RequireDecodable(session);
    FindStream(session, store, store_id);
    ResolveChoice(session, store);
  }
  pg::Connection session = ConnectToCatalog({url_}, job.stop_token());
  Choice choice = choice_;
  choice.kept = kept_;
  const Survey survey = TakeSurvey(session, choice, publication());
  const bool is_new = position_.lsn == 0;
  std::vector<Problem> problems = CheckServer(session, is_new && !position_.is_making_slot,
                                              is_new && !survey.publication.exists, job);
  std::ranges::copy(survey.publication.problems, std::back_inserter(problems));

  Plan plan{.stream = StreamOf(slot())};
  for (const auto& [oid, table] : survey.tables) {
    if (store != nullptr) RequireOwn(*store, plan.stream, table.name);
    if (table.problems.empty()) plan.tables.push_back(table.name);
    // A table that has turned up since the setup must not keep the others from being captured.
    const bool is_needed = choice_.names.contains(table.name) || (is_new && !table.is_unlogged);
    if (is_needed && !kept_.contains(oid))
      std::ranges::copy(table.problems, std::back_inserter(problems));
  }
  for (const auto& [oid, name] : named_) {
    if (survey.relations.contains(oid)) continue;
    problems.push_back(
        {name.label() + " is not a table, and has no changes of its own", "name its tables"});
  }
  if (!problems.empty()) {
    throw Refusal(fmt::format("cannot replicate {}, and changed nothing:\n{}", label(),
                              ListProblems(problems)),
                  "run that SQL, or --exclude the tables");
  }
  for (const std::string& text : is_new ? options_.choice.tables : std::vector<std::string>()) {
    const TablePattern pattern(text);
    if (std::ranges::none_of(std::views::values(survey.relations),
                             [&](const TableName& name) { return pattern.Matches(name); })) {
      throw Error("no table matches " + text);
    }
  }

  pg::Connection log = ConnectToLog(session.address(), job);
  if (!is_new) RequireContinuity(session, Identify(log), position_);
  const bool is_ours = !is_new || position_.is_making_slot;
  const bool has_slot =
      (is_ours ? FindIdleSlot(session, slot(), job) : FindSlot(session, slot())).has_value();
  if (!is_ours && has_slot) {
    throw Refusal(
        fmt::format("the source already has a slot {}, which is not this store's", slot()),
        "choose another --slot, or give the --store that goes with it");
  }
  if (!is_ours && survey.publication.is_ours && !survey.publication.listed.empty()) {
    throw Refusal(fmt::format("the publication {} is another replicate's", publication()),
                  "choose another --publication, or drop it");
  }
  plan.steps = PlanPublication(survey);
  if (is_new) plan.steps.push_back("make the slot " + slot());
  return plan;
}

void DatabaseCapture::Run(Journal& journal, bool until_caught_up, Job& job) {
  if (const Position stored = Position::Unpack(journal.position()); stored.lsn != 0) {
    position_ = stored;
  } else {
    // The store hears of the slot first, so that no kill can leave one that nobody knows.
    position_.lsn = 0;
    position_.is_making_slot = true;
    journal.Commit(position_.Pack(), false);
    journal.Flush();
  }
  Session session({url_}, choice_, position_, journal, job);
  session.Run(until_caught_up);
  left_out_ = session.left_out();
}

std::vector<std::string> DatabaseCapture::Drop(const std::string& store, bool dry_run, Job& job) {
  const auto opened = store::Store::IsOne(store, job) ? store::Store::Open(store, job) : nullptr;
  pg::Connection session = ConnectToCatalog({url_}, job.stop_token());
  RequireDecodable(session);
  FindStream(session, opened.get(), opened ? opened->id() : "");
  const bool is_known = opened && opened->state().streams.contains(StreamOf(slot()));
  if (!is_known && options_.slot.empty()) {
    throw Error(fmt::format("{} has no slot for {}", store, label()),
                "give the --store that it was replicated into, or name the --slot");
  }

  std::vector<std::string> done;
  const auto found = FindIdleSlot(session, slot(), job);
  const bool is_ours = !is_known || position_.lsn != 0 || position_.is_making_slot;
  if (found && is_ours &&
      found->database == session.Query("SELECT current_database()")[0].Text(0)) {
    if (!dry_run) DropSlot(session, slot());
    done.push_back("the slot " + slot());
  }
  if (is_ours && TakeSurvey(session, {}, publication()).publication.is_ours) {
    if (!dry_run) session.Execute("DROP PUBLICATION " + QuoteName(publication()));
    done.push_back("the publication " + publication());
  }
  if (is_known && is_ours && !dry_run) {
    Journal journal(store, StreamOf(slot()), {}, job);
    const Position afresh{position_.history, slot(), publication()};
    journal.Commit(afresh.Pack(), journal.is_whole());
    journal.Flush();
    ForgetRetention(*opened, slot());
  }
  return done;
}

}  // namespace caravan::replicate::wal
