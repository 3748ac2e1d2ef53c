// From a store to a target.

#include <fmt/format.h>

#include <algorithm>

#include "core/definition.h"
#include "follow/pauses.h"
#include "pg/url.h"
#include "service/engine/run.h"
#include "store/lease.h"

namespace caravan::service {
namespace {

using Condition = follow::Standing::Condition;
using Verdict = Result::Verdict;

constexpr const char* kResumeHint = "resume the table, here or with `caravan resume`";

follow::DatabaseOptions OptionsFor(const Run& run) {
  follow::DatabaseOptions options = run.cluster().options;
  options.by_state = true;
  // A held table is then looked at again. With `adopt`, that would also pass over pins and pauses.
  options.once = !options.adopt;
  return options;
}

void KeepMirroredSchemas(const Run& run, store::State& state) {
  std::erase_if(state.schemas, [&](const auto& schema) {
    return std::ranges::none_of(run.config->mirrors, [&](const Mirror& mirror) {
      return mirror.store == run.first().store && mirror.Covers({schema.first, "\x01"}) &&
             std::ranges::count(mirror.targets, run.first().place) > 0;
    });
  });
}

std::vector<follow::Standing> Bring(Run& run, const store::Store& view, const store::State& state,
                                    const follow::DatabaseOptions& options) {
  follow::StoredPause pause;
  if (!options.overrules()) pause = follow::ReadPause(view, pg::DescribeUrl(run.url()));
  for (const auto& [id, head] : state.tables) {
    if (pause.all) pause.tables.insert(id);
  }
  std::vector<follow::Standing> standings;
  run.InSession([&](Session& session) {
    if (!session.database) session.database = follow::OpenDatabase(run.url(), options, session.job);
    const auto bring = [&] {
      session.database->Aim(options, run.first().errand == Errand::kFinish);
      session.database->LeaveAlone(pause.tables);
      standings = session.database->CatchUp(view, state);
    };
    try {
      bring();
    } catch (const Error&) {
      if (session.runs == 0 || run.job.stop_token().stop_requested()) throw;
      bring();  // The server may have closed the connection while it was idle.
    }
  });
  return standings;
}

/// Whether it needs other tables to be complete.
bool HasLinks(const store::Store& view, const store::Head& head) {
  const Table table = view.TableOf(view.EntryOf(head));
  const auto is_link = [](const Definition::Constraint& constraint) {
    return constraint.kind == Definition::Constraint::Kind::kForeignKey;
  };
  return table.definition && std::ranges::any_of(table.definition->constraints, is_link);
}

/// `result` has the head that was to be reached.
void Record(const store::Store& view, std::span<const follow::Standing> standings, Result& result) {
  const store::Head head = result.head.value();
  const auto found = std::ranges::find(standings, head.name.label(), &follow::Standing::source);
  follow::Standing& standing =
      result.standing.emplace(found != standings.end() ? *found : follow::Standing());
  if (head.dropped && standing.condition == Condition::kFollowing) standing.applied = head.version;
  result.version = standing.applied;
  result.rows = standing.rows;
  result.bytes = standing.bytes;
  result.outcome = standing.action;
  result.error = standing.problem;
  result.hint = standing.hint;
  result.is_damaged = standing.is_damaged;
  if (standing.condition == Condition::kHeld) {
    result.verdict = Verdict::kFailed;
    result.error = fmt::format("{} is held: it {}", standing.table, standing.problem);
    result.hint = "restore its latest version to overwrite it, or mend it and retry";
  } else if (standing.condition == Condition::kFailed ||
             (standing.condition == Condition::kFollowing && standing.applied < head.version)) {
    result.verdict = Verdict::kRetry;
  } else if (standing.applied >= head.version) {
    result.hint.clear();
    if (standing.action.empty()) result.outcome = "up to date";
    result.has_links = standing.action == "create" && HasLinks(view, head);
  } else {
    result.verdict = Verdict::kParked;
    result.error = fmt::format("{} is {}", standing.table, NameOf(standing.condition));
    result.hint = kResumeHint;
  }
}

store::Head RequireHead(const store::State& state, const Claim& claim) {
  const auto head = LatestHead(state, claim.table);
  if (!head) throw Error(fmt::format("{} has no table {}", claim.store, claim.table.label()));
  if (head->stream.empty()) return *head;
  throw Error(ErrorKind::kUsage,
              claim.table.label() + " is part of a stream, which no mirror can split");
}

/// What Target::CatchUp() says of the views, foreign keys and policies; null if they are well.
const follow::Standing* FindSurroundings(std::span<const follow::Standing> standings) {
  const auto found = std::ranges::find(standings, "", &follow::Standing::source);
  return found == standings.end() ? nullptr : &*found;
}

}  // namespace

void Deliver(Run& run) {
  const auto view = run.View();
  store::State state = view->state();
  for (size_t i = 0; i < run.claims.size(); ++i)
    run.results[i].head = RequireHead(state, run.claims[i]);
  if (run.first().errand == Errand::kResume)
    follow::SetPaused(*view, run.url(), {run.first().table.sql()}, false, run.job);

  // A new table may need its schema's functions, and no registration keeps its files from expiry.
  std::unique_ptr<store::Lease> lease;
  if (std::ranges::any_of(run.claims,
                          [](const Claim& each) { return each.is_missing || each.failures > 0; })) {
    KeepMirroredSchemas(run, state);
    lease = store::Lease::TryToRead(view->folder(), state.version);
  } else {
    state.schemas.clear();
  }
  const std::vector<follow::Standing> standings = Bring(run, *view, state, OptionsFor(run));
  const follow::Standing* const trouble = FindSurroundings(standings);
  for (Result& result : run.results) {
    Record(*view, standings, result);
    result.is_unfinished = trouble != nullptr;
  }
}

void RestoreVersion(Run& run) {
  const Claim& claim = run.first();
  const auto view = run.View();
  const store::Version latest = RequireHead(view->state(), claim).version;
  const store::Version version = claim.detail == "0" ? latest : std::stoll(claim.detail);
  const auto lease =
      store::Lease::TryToRead(view->folder(), std::max(version, view->state().floor));
  store::State state = view->StateAt(version == latest ? view->state().version
                                                       : std::max(version, view->state().floor));
  state.schemas.clear();
  const store::Head* const head = state.Find(claim.table);
  if (head == nullptr || head->version != version)
    throw Error(ErrorKind::kUsage, fmt::format("version {} of {} has expired, or is its drop",
                                               version, claim.table.label()));

  follow::DatabaseOptions options = OptionsFor(run);
  options.adopt = false;
  options.once = options.replace = options.at_moment = true;
  Result& result = run.results.front();
  result.head = *head;
  Record(*view, Bring(run, *view, state, options), result);
  result.is_damaged = false;  // No new snapshot brings back an old version.
  follow::Standing& standing = result.standing.value();
  if (standing.action.empty() && standing.condition == Condition::kPaused) {
    result = {Verdict::kFailed, claim.place + " is paused",
              "`caravan resume STORE TARGET` lets it go on"};
    return;
  }
  // Only a table that was taken backwards is pinned, and the others must stay put too.
  if (result.verdict == Verdict::kDone && standing.condition == Condition::kFollowing &&
      version < latest) {
    follow::SetPaused(*view, run.url(), {claim.table.sql()}, true, run.job);
    standing.condition = Condition::kPaused;
  }
}

void FinishTarget(Run& run) {
  const Claim& claim = run.first();
  std::vector<TableName> names;
  run.shared.state.Read([&](const Books& books) {
    // It also applies what is waiting, so it leaves out the tables that a person has stopped.
    for (const sqlite::Row& row : books.db.Query(R"(
           SELECT name FROM tables t JOIN positions p ON p.table_id = t.id
           WHERE store = ?1 AND target = ?2 AND applied > 0 AND NOT dropped AND NOT EXISTS (
             SELECT 1 FROM jobs j INDEXED BY jobs_open JOIN queues q ON q.name = j.queue
             WHERE open AND j.table_id = t.id AND kind = 'restore' AND j.place = ?2
               AND (paused OR state IN ('failed', 'cancelled'))))",
                                                 {claim.store, claim.place})) {
      names.push_back(TableName::Parse(row.Text(0)));
    }
  });
  const auto view = run.shared.stores.Get(claim.store)->store.View(names, run.job);
  store::State state = view->state();
  KeepMirroredSchemas(run, state);
  follow::DatabaseOptions options = OptionsFor(run);
  options.once = false;
  const std::vector<follow::Standing> standings = Bring(run, *view, state, options);

  Result& result = run.results.front();
  result.outcome = "views and foreign keys";
  const auto is_overtaken = [&](const follow::Standing& each) {
    return each.applied > state.version;
  };
  if (const follow::Standing* const trouble = FindSurroundings(standings)) {
    result = {Verdict::kRetry, trouble->problem, trouble->hint};
  } else if (std::ranges::any_of(standings, is_overtaken)) {
    result.verdict = Verdict::kParked;
  }
}

}  // namespace caravan::service
