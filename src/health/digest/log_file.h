#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/job.h"
#include "files/read/listing.h"
#include "health/digest/tally.h"

namespace caravan::health::digest {

/// What a digest needs of a log's record, whatever its format. Details, hints and contexts quote
/// values, and are never read.
struct LogRecord {
  std::string_view time;
  Client client;
  std::string_view session;
  std::string_view severity;
  std::string_view state;
  std::string_view message;
  std::string_view statement;
  bool from_segment = false;  // It repeats what Greenplum's coordinator logs.
};

struct LogCounts {
  bool is_log = false;
  int64_t bytes = 0;
  int64_t records = 0;
  int64_t damaged = 0;
  int64_t first_damaged_line = 0;
};

/// The files that paths, folders and globs name, each once.
std::vector<files::InputFile> ListLogs(const std::vector<std::string>& paths, Job& job);

/// The same for a csvlog, the jsonlog beside it, and packed copies of either: it is made of the
/// name without those endings, and of the first record.
std::string IdentityOf(const files::InputFile& file, const LogRecord& first);

/// Hands over each whole record of a csvlog, a jsonlog or Greenplum's CSV, which it tells apart by
/// their content. Stops early in a file that is none of them, or if `handle` returns false.
LogCounts ReadLog(const files::InputFile& file, Job& job,
                  const std::function<bool(const LogRecord&)>& handle);

}  // namespace caravan::health::digest
