#include "store/shared_store.h"

#include <fmt/format.h>

#include "store/log.h"

namespace caravan::store {

std::unique_ptr<Store> SharedStore::View(std::span<const TableName> names, Job& job) {
  std::unique_ptr<Store> view(
      new Store(storage::Folder::Open(place_, job.stop_token()), Refreshed(/*creates=*/true)));
  view->log().Include(names);
  return view;
}

bool SharedStore::Inspect(const std::function<void(const Store&)>& look) {
  const auto whole = Refreshed(/*creates=*/false);
  if (!whole) return false;
  const std::scoped_lock turn(whole->log().turn());
  look(*whole);
  return true;
}

void SharedStore::Trim(bool all) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && whole_) all ? whole_->log().Forget() : whole_->log().ForgetCommits();
}

std::shared_ptr<Store> SharedStore::Refreshed(bool creates) {
  const std::scoped_lock lock(mutex_);
  // After a failure its state may be any, so it is opened anew.
  if (auto whole = std::exchange(whole_, nullptr)) {
    const std::scoped_lock turn(whole->log().turn());
    whole->Refresh();
    return whole_ = whole;
  }
  std::shared_ptr<Store> whole;
  if (Store::IsOne(place_, job_)) whole = Store::Open(place_, job_);
  if (!whole && creates && id_.empty()) whole = Store::OpenOrCreate(place_, job_);
  if (!id_.empty() && (!whole || whole->id() != id_)) {
    throw Error(
        fmt::format("the store that was at {} is not there; if its disk is mounted and it is "
                    "gone for good, name another folder",
                    storage::Folder::Open(place_, {})->label()));
  }
  if (whole) id_ = whole->id();
  return whole_ = whole;
}

}  // namespace caravan::store
