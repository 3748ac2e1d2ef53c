#pragma once

#include <string>
#include <vector>

#include "backup/backup.h"
#include "cli/console.h"

namespace caravan::cli {

/// `error` is empty unless something failed.
void PrintBackup(const backup::Outcome& outcome, bool dry_run, double seconds,
                 const std::string& error, const std::vector<std::string>& notes,
                 const Console& console);

}  // namespace caravan::cli
