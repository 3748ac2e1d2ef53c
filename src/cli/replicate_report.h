#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/console.h"
#include "replicate/replicate.h"

namespace caravan::cli {

/// What only the source knows of a run.
struct ReplicateOutcome {
  std::string source;
  bool dry_run = false;
  std::string slot;  // Empty unless the source is a database.
  std::string publication;
  std::set<TableName> left_out;
  std::optional<std::vector<std::string>> dropped;
};

/// Whether no target has failed, and none has a table that it could not bring up to date.
bool HasSucceeded(const replicate::ReplicateReport& report);

/// That it remains, and how to drop it.
std::string DescribeSlot(const std::string& slot, const std::string& store);

/// Throws instead if a target has failed.
void PrintReplicate(const replicate::ReplicateReport& report, const ReplicateOutcome& outcome,
                    double seconds, std::vector<std::string> notes, Console& console);

}  // namespace caravan::cli
