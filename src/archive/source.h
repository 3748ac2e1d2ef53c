#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "core/job.h"
#include "core/source.h"

namespace caravan::archive {

/// How much of an archive's data files a Source needed. The log's own bytes are not counted.
struct Scan {
  int64_t files = 0;
  int64_t bytes = 0;
  std::atomic<int64_t> files_opened = 0;
  std::atomic<int64_t> files_read = 0;  // Opened, and not ruled out by their footers.
  std::atomic<int64_t> groups = 0;      // The row groups of those that were opened.
  std::atomic<int64_t> groups_read = 0;
  std::atomic<int64_t> bytes_read = 0;
};

/// For any kind of place. See Archive::IsAt().
bool IsArchive(const std::string& place, Job& job);

/// The selected rows of the archive as it is now, in no order, as a table named for its topic. It
/// counts in `scan`, and ends with a note of what it skipped.
std::unique_ptr<Source> OpenSource(const std::string& place, const Selection& selection,
                                   std::shared_ptr<Scan> scan, Job& job);

}  // namespace caravan::archive
