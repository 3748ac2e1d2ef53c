#pragma once

#include "backup/backup.h"
#include "cli/values.h"

namespace caravan::cli {

/// Returns --diff-table, which all the others need.
CLI::Option& AddDiffOptions(CLI::App& command, backup::Diff& diff);

}  // namespace caravan::cli
