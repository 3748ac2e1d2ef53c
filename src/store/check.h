#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/job.h"

namespace caravan::store {

struct Checked {
  int64_t versions = 0;
  int64_t tables = 0;
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t rows = 0;  // In all the files.
  std::vector<std::string> problems;
};

/// Reads every commit and file that a kept version needs, and replays each table's latest chain.
/// `tables` and `excluded` narrow that to some tables.
Checked CheckStore(const std::string& place, const std::vector<std::string>& tables,
                   const std::vector<std::string>& excluded, Job& job);

}  // namespace caravan::store
