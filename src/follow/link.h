#pragma once

#include <memory>
#include <string>

#include "warehouse/replica.h"
#include "warehouse/warehouse.h"

namespace caravan::follow {

/// The sessions to a database. A failure cancels their job, so they are then replaced as a whole.
struct Link {
  Link(const std::string& url, Job& whole, const warehouse::Access& access = {},
       const warehouse::LoadOptions& load = {})
      : job(whole, whole.limits()),
        warehouse(warehouse::Warehouse::Open(url, access, job)),
        replica(warehouse->OpenReplica(load)) {}

  Job job;
  std::unique_ptr<warehouse::Warehouse> warehouse;
  std::unique_ptr<warehouse::Replica> replica;
};

}  // namespace caravan::follow
