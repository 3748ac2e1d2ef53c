#pragma once

// The closing summaries. The text and the JSON give the same facts.

#include <span>
#include <string>
#include <vector>

#include "cli/console.h"
#include "copy/compare.h"
#include "copy/copy.h"
#include "store/check.h"
#include "store/mirror.h"

namespace caravan::cli {

void PrintCopy(const copy::CopyRequest& request, std::span<const copy::CopiedTable> tables,
               double seconds, const std::vector<std::string>& notes, const Console& console);

void PrintVerify(std::span<const copy::Comparison> comparisons, double seconds,
                 const std::vector<std::string>& notes, const Console& console);

void PrintMirror(const store::Mirrored& mirrored, bool dry_run, double seconds,
                 const std::vector<std::string>& notes, const Console& console);

void PrintCheck(const store::Checked& checked, double seconds,
                const std::vector<std::string>& notes, const Console& console);

}  // namespace caravan::cli
