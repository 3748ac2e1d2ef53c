#include "follow/restore.h"

#include <fmt/format.h>

#include <algorithm>

#include "follow/link.h"
#include "pg/url.h"
#include "store/lease.h"
#include "store/targets.h"

namespace caravan::follow {
namespace {

std::unique_ptr<Target> Open(const RestoreRequest& request, Job& job) {
  if (request.open_other) return request.open_other(job);
  return OpenDatabase(request.target, request.options, job);
}

void CatchUpOnce(store::Store& store, RestoreRequest request, Restored& restored, Job& job) {
  request.options.once = true;
  request.options.at_moment = static_cast<bool>(request.moment);
  const auto target = Open(request, job);
  while (true) {
    const store::State state = request.moment.In(store);
    if (state.tables.empty() && state.schemas.empty())
      throw Error(store.label() + " has no tables yet");
    const auto lease =
        request.options.dry_run ? nullptr : store::Lease::TryToRead(store.folder(), state.version);
    restored.version = state.version;
    restored.tables = target->CatchUp(store, state);
    // Another applier may have brought a version that was committed since this one began.
    const auto is_ahead = [&](const Standing& table) { return table.applied > state.version; };
    if (request.moment || std::ranges::none_of(restored.tables, is_ahead) || !store.Refresh())
      return;
  }
}

void Promote(RestoreRequest request, Restored& restored, Job& job) {
  const Link link(request.target, job);
  if (link.replica->Markers().empty()) {
    throw Error(restored.target + " has no table from any store, so there is nothing to promote");
  }
  request.options.only_marked = request.options.choice.tables.empty();
  std::unique_ptr<store::Store> store;
  try {
    store = store::Store::Open(request.store, job);
    const auto has_own_name = [&](const warehouse::Marker& marker) {
      return marker.store == store->id() && marker.table == marker.source_name;
    };
    if (link.replica->ReadControls(store->id()).whole &&
        std::ranges::any_of(link.replica->Markers(), has_own_name)) {
      request.options.only_marked = false;
    }
    CatchUpOnce(*store, request, restored, job);
  } catch (const Promoted&) {
    job.Note("it had been promoted before");
  } catch (const Error& error) {
    // The store may have been lost with the primary.
    if (error.kind() == ErrorKind::kCancelled || error.kind() == ErrorKind::kUsage) throw;
    restored.unreachable = error.what();
  }
  if (request.options.dry_run) return;
  link.replica->SetPromoted(true);
  try {
    if (store) store::Forget(*store, restored.target);
  } catch (const Error& error) {
    job.Note(fmt::format("it is still registered with the store: {}", error.what()));
  }
}

}  // namespace

Restored Restore(RestoreRequest request, Job& job) {
  if (!request.open_other && !pg::IsDatabaseUrl(request.target)) {
    throw Error(ErrorKind::kUsage, "TARGET must be a database or Kafka",
                "`caravan copy STORE FILE --table T` writes a table to a file");
  }
  Restored restored{request.open_other ? request.open_other(job)->label()
                                       : pg::DescribeUrl(request.target)};
  if (request.promotes) {
    Promote(std::move(request), restored, job);
  } else if (request.follows) {
    const auto target = Open(request, job);
    restored.tables = Follow(request.store, *target, request.following, job);
    for (const Standing& table : restored.tables)
      restored.version = std::max(restored.version, table.applied);
  } else {
    CatchUpOnce(*store::Store::Open(request.store, job), request, restored, job);
  }
  return restored;
}

}  // namespace caravan::follow
