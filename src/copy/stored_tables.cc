#include "copy/stored_tables.h"

#include "files/read/open.h"
#include "pg/url.h"
#include "store/rows.h"

namespace caravan::copy {

bool IsStore(const std::string& place, Job& job) {
  return !pg::IsDatabaseUrl(place) && storage::Inspect(place).shape == storage::Shape::kFolder &&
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

std::unique_ptr<Source> StoredTables::Open(const store::Head& head, const Selection& /*selection*/) const {
  return store::ReadTable(*store_, store_->Chain(head), job_);
}

}  // namespace caravan::copy
