#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "archive/offsets.h"
#include "core/job.h"
#include "storage/folder.h"

namespace caravan::archive {

struct Checked {
  Positions positions;
  int64_t files = 0;
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t expired_rows = 0;
  std::vector<std::string> problems;
};

/// Replays the log, and reads every file. With no problem, each partition's offsets were covered
/// once from its first on, and the files hold each kept message that has not expired, once.
Checked CheckArchive(storage::Folder& folder, Job& job);

}  // namespace caravan::archive
