#pragma once

#include "archive/archive.h"
#include "core/job.h"

namespace caravan::archive {

/// Deletes from `fresh/` the files that were replaced, and those that were never delivered, once
/// they are older than the table's file retention. Before an undelivered one goes, a commit makes
/// sure that its writer, who may only be frozen, can no longer deliver it.
void Sweep(Archive& archive, Job& job);

}  // namespace caravan::archive
