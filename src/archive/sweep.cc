#include "archive/sweep.h"

#include <set>

#include "archive/layout.h"
#include "archive/ledger.h"
#include "archive/plans.h"
#include "core/pump.h"

namespace caravan::archive {

void Sweep(Archive& archive, Job& job) {
  // Listed first, so that the state knows of every plan whose output is among them.
  const auto listed = archive.folder().List(kFreshFolder, "");
  std::vector<std::string> doomed;
  archive.Update([&](const delta::State& state) -> std::optional<delta::Commit> {
    doomed.clear();
    std::set<std::string> outputs;
    ForEachFresh(state,
                 [&](const delta::Add&, const Facts& facts) { outputs.insert(facts.output); });
    const Time oldest = Now() - state.file_retention();
    int64_t fence = 0;
    for (const auto& [path, bytes] : listed) {
      const auto stamp = StampOf(path);
      if (!stamp || state.files.contains(path) || outputs.contains(path)) continue;
      const auto removal = state.removed.find(path);
      const bool was_removed = removal != state.removed.end();
      if ((was_removed ? delta::FromMillis(removal->second.deleted) : *stamp) >= oldest) continue;
      doomed.push_back(path);
      if (!was_removed) fence = std::max(fence, delta::ToMillis(*stamp) + 1);
    }
    if (fence <= state.txn(kSweptBefore)) return std::nullopt;
    return delta::Commit{.operation = "VACUUM START",
                         .txns = {{kSweptBefore, fence, delta::ToMillis(Now())}}};
  });
  RunSideBySide(doomed.size(), job, [&](size_t i) { archive.folder().Remove(doomed[i]); });
}

}  // namespace caravan::archive
