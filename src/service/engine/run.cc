#include "service/engine/run.h"

#include "pg/connection.h"

namespace caravan::service {
namespace {

using Verdict = Result::Verdict;

Limits LimitsFor(const Config& config, const Claim& claim, int limit) {
  const auto cluster = config.clusters.find(claim.place);
  Limits limits = cluster != config.clusters.end() ? cluster->second.limits : config.limits;
  if (claim.kind == JobKind::kCopy) limits.jobs = limit;
  return limits;
}

}  // namespace

Run::Run(Shared& its_shared, Sessions& sessions, std::vector<Claim> its_claims, int limit)
    : shared(its_shared),
      config(shared.state.config()),
      claims(std::move(its_claims)),
      results(claims.size()),
      job(LimitsFor(*config, first(), limit)),
      sessions_(sessions) {}

void Run::Perform() {
  try {
    Work();
    if (!config->shelves.contains(first().place)) shared.outages.NoteUp(first().place);
  } catch (const Error& error) {
    Judge(error);
  } catch (const std::exception& error) {
    Judge(Error(error.what()));
  }
  size_t logged = 0;
  LogNotes(job, logged);
}

void Run::Work() {
  const Errand errand = first().errand;
  switch (first().kind) {
    case JobKind::kBackup:
      return errand == Errand::kSweep ? Sweep(*this) : BackUp(*this);
    case JobKind::kRestore:
      if (errand == Errand::kCheck) return CheckTarget(*this);
      if (errand == Errand::kFinish) return FinishTarget(*this);
      return errand == Errand::kVersion ? RestoreVersion(*this) : Deliver(*this);
    case JobKind::kCopy:
      return CopyStore(*this);
    case JobKind::kRebase:
      return Rebase(*this);
    case JobKind::kExpire:
      return Expire(*this);
  }
}

void Run::Judge(const Error& error) {
  const bool is_cancelled = job.stop_token().stop_requested();
  // An operator's order must not lie in wait for the day that its target follows again.
  const bool is_void = first().errand >= Errand::kVersion &&
                       dynamic_cast<const follow::Promoted*>(&error) != nullptr;
  const bool is_outage = !is_cancelled && !is_void && IsOutage(error);
  // In company, there is no telling whose fault it was.
  const bool is_own = !is_cancelled && !is_outage && claims.size() == 1;
  for (Result& result : results) {
    result.verdict = Verdict::kPutBack;
    result.goes_alone = !is_cancelled && !is_outage;
    if (is_own)
      result.verdict =
          is_void || error.kind() == ErrorKind::kUsage ? Verdict::kFailed : Verdict::kRetry;
    if (is_own || is_outage) result.error = error.what();
    if (is_own || is_outage) result.hint = error.hint();
    result.is_damaged = is_own && first().kind != JobKind::kBackup &&
                        dynamic_cast<const store::Damage*>(&error) != nullptr;
  }
}

bool Run::IsOutage(const Error& error) {
  const Claim& claim = first();
  const auto shelf = config->shelves.find(claim.store);
  if (shelf == config->shelves.end() || shelf->second.use == Shelf::Use::kArchive ||
      !config->places.contains(claim.place)) {
    return false;
  }
  const std::string* suspect = &claim.store;
  try {
    shared.stores.Get(claim.store)->store.Inspect([](const store::Store&) {});
    if (claim.place == claim.store) return false;
    suspect = &claim.place;
    if (dynamic_cast<const follow::Promoted*>(&error) != nullptr) throw Error(error.what());
    if (claim.kind == JobKind::kCopy) {
      store::Store::IsOne(url(), job);
    } else {
      pg::Connection({url()}, job.stop_token()).Execute("SELECT 1");
    }
    shared.outages.NoteUp(claim.place);
    return false;
  } catch (const std::exception& cause) {
    if (!job.stop_token().stop_requested())
      shared.outages.NoteDown(*suspect, cause.what(), *config);
    return true;
  }
}

Run::Meter Run::meter() {
  const std::scoped_lock lock(mutex_);
  const Progress& progress = session_ ? session_->job.progress() : job.progress();
  return {progress.rows, progress.done, progress.total};
}

std::unique_ptr<store::Store> Run::View() {
  std::vector<TableName> names;
  names.reserve(claims.size());
  for (const Claim& claim : claims) names.push_back(claim.table);
  return shared.stores.Get(first().store)->store.View(names, job);
}

void Run::InSession(const std::function<void(Session&)>& work) {
  auto session = sessions_.Take(config, first().store + ' ' + first().place, job.limits());
  const auto show = [this](std::shared_ptr<Session> shown) {
    const std::scoped_lock lock(mutex_);
    session_ = std::move(shown);
  };
  show(session);
  try {
    const std::stop_callback cancel(job.stop_token(), [&] { session->job.Cancel(); });
    work(*session);
  } catch (...) {
    show(nullptr);
    throw;
  }
  show(nullptr);
  LogNotes(session->job, session->notes);
  sessions_.Return(std::move(session));
}

void Run::LogNotes(const Job& noted, size_t& logged) const {
  for (const std::vector<std::string> notes = noted.notes(); logged < notes.size(); ++logged)
    shared.log.Info("note",
                    {{"job", first().id}, {"place", first().place}, {"note", notes[logged]}});
}

std::optional<store::Head> LatestHead(const store::State& state, const TableName& name) {
  if (const store::Head* const alive = state.Find(name)) return *alive;
  std::optional<store::Head> latest;
  for (const auto& [id, head] : state.tables) {
    if (head.name == name && (!latest || head.version > latest->version)) latest = head;
  }
  return latest;
}

}  // namespace caravan::service
