#include "replicate/resync.h"

#include <fmt/format.h>

namespace caravan::replicate {
namespace {

constexpr std::string_view kFolder = "resync/";

}  // namespace

void RequestResync(const store::Store& store, const store::Head& table) {
  // A name of its own, so that the end of an earlier request does not remove this one.
  store.folder().Overwrite(fmt::format("{}{}.{}", kFolder, table.table, RandomId()),
                           table.name.label() + '\n');
}

std::vector<ResyncRequest> ListResyncRequests(const store::Store& store) {
  std::vector<ResyncRequest> requests;
  for (const auto& [name, bytes] : store.folder().List(std::string(kFolder), "")) {
    requests.push_back({name.substr(kFolder.size(), name.rfind('.') - kFolder.size()), name});
  }
  return requests;
}

}  // namespace caravan::replicate
