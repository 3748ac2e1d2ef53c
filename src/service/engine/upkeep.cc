// Work on a store or an archive that needs no database.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "archive/expiry.h"
#include "core/units.h"
#include "service/engine/registration.h"
#include "service/engine/run.h"
#include "store/compaction.h"
#include "store/expiry.h"
#include "store/log.h"
#include "store/mirror.h"

namespace caravan::service {
namespace {

void ExpireArchive(Run& run, std::chrono::microseconds keep) {
  const auto folder = storage::Folder::Open(run.store_url(), run.job.stop_token());
  const auto archive = archive::Archive::Open(*folder);
  if (!archive) return;
  const archive::Expiry expiry = archive::Expire(*archive, keep, /*apply=*/true, run.job);
  run.results.front() = {.outcome = "deleted " + Count(std::ssize(expiry.days), "day"),
                         .rows = expiry.rows,
                         .bytes = expiry.bytes};
}

}  // namespace

void CopyStore(Run& run) {
  run.InSession([&](Session& session) {
    if (!session.first_site) {
      session.first_site = store::Store::Open(run.store_url(), session.job);
      session.second_site =
          store::Store::OpenOrCreate(run.url(), session.job, session.first_site->id());
    }
    const store::Mirrored copied =
        store::Mirror(*session.first_site, *session.second_site, session.job);
    session.first_site->log().ForgetCommits();
    session.second_site->log().ForgetCommits();
    run.results.front() = {.outcome = "copied " + Count(copied.versions, "version"),
                           .version = copied.version,
                           .rows = copied.rows,
                           .bytes = copied.bytes};
  });
}

void Rebase(Run& run) {
  const auto view = run.View();
  Result& result = run.results.front();
  result.head = LatestHead(view->state(), run.first().table);
  if (!result.head) return;
  const store::Head head = *result.head;
  Job rebasing(run.job, run.job.limits());
  const int64_t max_chain = run.config->shelves.at(run.first().store).max_chain;
  const bool is_rebased = !store::RebaseLongChains(*view, {&head, 1}, max_chain, rebasing).empty();
  result.outcome = is_rebased ? "folded " + Count(head.links, "change set") : "its chain is short";
  result.version = head.version;
  result.rows = run.job.progress().rows;
}

void Expire(Run& run) {
  const std::string& name = run.first().store;
  const Shelf& shelf = run.config->shelves.at(name);
  if (!shelf.keep) return;
  Job expiring(run.job, run.job.limits());
  if (shelf.use == Shelf::Use::kArchive) return ExpireArchive(run, *shelf.keep);
  if (!store::Store::IsOne(run.store_url(), expiring)) return;
  const store::ExpiryOptions options{.keep_since = Now() - *shelf.keep, .apply = true};
  const auto store = store::Store::Open(run.store_url(), expiring);
  if (shelf.use == Shelf::Use::kMirrors) RegisterTargets(run.shared, name, *store);
  const store::Expiry expiry = store::Expire(*store, options, expiring);
  const std::string holders = fmt::to_string(fmt::join(expiry.held_by, "; "));
  run.results.front() = {.outcome = "deleted " + Count(expiry.versions, "version") +
                                    Clause("; held back by {}", holders),
                         .version = expiry.floor,
                         .bytes = expiry.bytes};

  for (const std::string& copy : shelf.copies) {
    const std::string& url = run.config->places.at(copy);
    if (!run.shared.outages.ErrorOf(copy).empty() || !store::Store::IsOne(url, expiring)) continue;
    // One that has taken over has a history of its own.
    const auto site = store::Store::Open(url, expiring);
    if (site->is_second_site()) store::Expire(*site, options, expiring);
  }
}

}  // namespace caravan::service
