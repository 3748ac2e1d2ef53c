#include "service/engine/shared.h"

#include "service/state/adapting.h"

namespace caravan::service {

std::shared_ptr<KeptStore> KeptStores::Get(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = stores_.find(name);
  if (found == stores_.end()) throw Error(name + " is no longer in the configuration");
  return found->second;
}

std::map<std::string, std::shared_ptr<KeptStore>> KeptStores::all() const {
  const std::scoped_lock lock(mutex_);
  return stores_;
}

void KeptStores::Reconfigure(const Config& config, StateFile& state) {
  const std::scoped_lock lock(mutex_);
  auto old = std::exchange(stores_, {});
  for (const auto& [name, shelf] : config.shelves) {
    if (shelf.use == Shelf::Use::kArchive) continue;
    const std::string& url = config.places.at(name);
    if (old.contains(name) && old.at(name)->url == url) {
      stores_.insert(old.extract(name));
    } else {
      std::string id;
      state.Read([&](const Books& books) {
        const auto row = books.db.Find("SELECT id FROM stores WHERE name = ?1 AND address = ?2",
                                       {name, AddressOf(url)});
        if (row) id = row->Text(0);
      });
      stores_[name] = std::make_shared<KeptStore>(url, id);
    }
  }
  for (const auto& [name, gone] : old) gone->job.Cancel();
}

}  // namespace caravan::service
