#pragma once

#include <memory>

#include "changes/spill.h"
#include "core/source.h"

namespace caravan::changes {

/// The records of a closed `net` as the rows of `set`, in one slice.
std::unique_ptr<Source> ReadFolded(std::shared_ptr<const SpillingNet> net, const Table& table,
                                   const ChangeSet& set);

}  // namespace caravan::changes
