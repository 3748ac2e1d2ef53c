#pragma once

// What `verify`, `status`, `expire` and `copy` do and print for an archive.

#include <chrono>
#include <optional>
#include <string>

#include "archive/source.h"
#include "cli/console.h"
#include "cli/running_job.h"

namespace caravan::cli {

void VerifyArchive(const std::string& place, RunningJob& running, Console& console);

struct ArchiveStatusOptions {
  std::string source;  // A kafka:// URL in place of the one that the archive remembers.
  std::string kafka_config;
  std::optional<std::chrono::microseconds> max_lag;
};

void ShowArchiveStatus(const std::string& place, const ArchiveStatusOptions& options,
                       RunningJob& running, Console& console);

void ExpireArchive(const std::string& place, std::chrono::microseconds keep, bool apply,
                   RunningJob& running, Console& console);

/// For `copy --json`.
Json ScanFacts(const archive::Scan& scan);

}  // namespace caravan::cli
