#pragma once

// The job of `caravan archive`.

#include <arrow/type_fwd.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "archive/intake/counts.h"
#include "archive/intake/rules.h"
#include "archive/offsets.h"
#include "archive/sealer.h"
#include "core/job.h"
#include "kafka/access.h"

namespace caravan::archive::intake {

struct Request {
  kafka::Access source;
  std::string place;
  std::string group;  // Empty for one that is named after the archive.

  Rules rules;
  arrow::FieldVector declared;
  int max_columns = 300;  // For fields; the archive's own do not count.

  std::optional<Time> from;  // Where a new archive begins, if not at the oldest message.
  bool accept_gaps = false;
  bool until_caught_up = false;
  std::chrono::microseconds batch_every = std::chrono::seconds(10);
  std::string spool_folder;
  int64_t spool_limit = int64_t{4} << 30;

  SealOptions sealing;
  bool seal_all = false;
  std::vector<std::string> sort_by;  // Fields or columns.
  std::chrono::microseconds min_keep{0};
};

struct Report {
  Counts counts;  // What this process committed.
  Sealed sealed;
  std::multimap<int, Gap> gaps;  // Those that it recorded, by partition.
  std::string group;
};

/// Archives the topic until it has caught up or, without `until_caught_up`, until `job` is
/// cancelled. Either way it first commits what it has read, if the storage lets it.
///
/// However it ends, and however many run at once, each message that the rules keep is in the
/// archive once or is still to be read.
Report Run(const Request& request, Job& job);

/// The offsets that a run would read now, by partition. It changes nothing.
std::map<int, Gap> Plan(const Request& request, Job& job);

}  // namespace caravan::archive::intake
