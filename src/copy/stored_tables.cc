#include "copy/stored_tables.h"

#include <fmt/format.h>

#include "files/read/open.h"
#include "pg/url.h"
#include "store/rows.h"

namespace caravan::copy {

bool IsStore(const std::string& place, Job& job) {
  return !pg::IsDatabaseUrl(place) &&
         storage::Inspect(place, job.stop_token()).shape == storage::Shape::kFolder &&
         store::Store::IsOne(place, job);
}

StoredTables::StoredTables(const std::string& place, const store::Moment& moment, Job& job)
    : job_(job),
      store_(store::Store::Open(place, job)),
      state_(moment.In(*store_)),
      lease_(store::Lease::TryToRead(store_->folder(), state_.version)) {}

std::vector<store::Head> StoredTables::Choose(const warehouse::TableChoice& choice) const {
  return store::Choose(state_, choice.tables, choice.excluded);
}

store::Head StoredTables::HeadAt(const store::Head& head, store::Version version) {
  if (version == head.version) return head;
  if (version > store_->state().version) store_->Refresh();
  // An entry below the floor is kept if it was still the table's latest there.
  const store::Version kept = std::max(version, store_->state().floor);
  if (other_.version != kept) other_ = store_->StateAt(kept);
  const auto found = other_.tables.find(head.table);
  if (found != other_.tables.end() && found->second.version == version)
    return found->second.alive();
  throw Error(fmt::format("the target has {} at version {}, which {} no longer has",
                          head.name.label(), version, store_->label()),
              "restore brings it up to date");
}

std::unique_ptr<Source> StoredTables::Open(const store::Head& head,
                                           const Selection& selection) const {
  return files::Select(store::ReadTable(*store_, store_->Chain(head), job_), selection, job_);
}

}  // namespace caravan::copy
