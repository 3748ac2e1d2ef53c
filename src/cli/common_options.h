#pragma once

// Options that several commands have.

#include <string>

#include "cli/commands.h"
#include "core/job.h"
#include "warehouse/warehouse.h"

namespace caravan::cli {

struct CommonOptions {
  Limits limits{.jobs = 0};
  std::string config;

  /// What every command has: --json, --quiet, --config and the credentials for storage.
  void AddTo(CLI::App& command, Console& console);
  /// For a command that moves rows: --jobs, --memory and --max-rate.
  void AddLimits(CLI::App& command);

  /// After parsing: looks up a named place.
  [[nodiscard]] std::string Resolve(const std::string& place) const;
  /// After parsing: the limits with their defaults.
  [[nodiscard]] Limits Settle() const;
};

/// --table and --exclude.
void AddTableChoice(CLI::App& command, warehouse::TableChoice& choice);
/// --route, and the endpoint that Greenplum's segments call.
void AddAccessOptions(CLI::App& command, warehouse::Access& access);
/// --distributed-by, --reference, --colocate-with and --with.
void AddPlacementOptions(CLI::App& command, warehouse::LoadOptions& load);
/// --segment-program. The command must already have --on-segments.
void AddSegmentProgram(CLI::App& command, std::string& program);

}  // namespace caravan::cli
