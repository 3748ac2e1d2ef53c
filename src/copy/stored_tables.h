#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/source.h"
#include "store/lease.h"
#include "store/moment.h"
#include "store/store.h"
#include "warehouse/warehouse.h"

namespace caravan::copy {

/// For any kind of place.
bool IsStore(const std::string& place, Job& job);

/// A store's tables at one version, which does not expire meanwhile. It must outlive its sources.
class StoredTables {
 public:
  StoredTables(const std::string& place, const store::Moment& moment, Job& job);

  [[nodiscard]] const std::string& id() const { return store_->id(); }
  [[nodiscard]] std::vector<store::Head> Choose(const warehouse::TableChoice& choice) const;
  /// The table as of its entry at `version`, which may be later than this one.
  [[nodiscard]] store::Head HeadAt(const store::Head& head, store::Version version);
  /// `head` may be of any version.
  [[nodiscard]] std::unique_ptr<Source> Open(const store::Head& head,
                                             const Selection& selection) const;

 private:
  Job& job_;
  std::unique_ptr<store::Store> store_;
  store::State state_;
  std::unique_ptr<store::Lease> lease_;
  store::State other_;  // The last one that HeadAt() needed.
};

}  // namespace caravan::copy
