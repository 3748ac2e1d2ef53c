#pragma once

// Requests to copy a table again. They are files in the store, which its capture picks up.

#include <string>
#include <vector>

#include "store/store.h"

namespace caravan::replicate {

struct ResyncRequest {
  std::string table;  // Its id.
  std::string file;
};

void RequestResync(const store::Store& store, const store::Head& table);
std::vector<ResyncRequest> ListResyncRequests(const store::Store& store);

}  // namespace caravan::replicate
