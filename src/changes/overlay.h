#pragma once

#include <memory>
#include <span>
#include <vector>

#include "changes/fold.h"

namespace caravan::changes {

/// The rows of `base` after each of `steps` in turn, with no database. Rows that no step touches
/// stream through; the others are folded with the steps, in bounded memory, and come last.
std::unique_ptr<Source> Overlay(std::unique_ptr<Source> base, std::span<const Step> steps,
                                Job& job);

/// Cuts `steps` into runs that can each be folded into one. What precedes a truncate is left out.
std::vector<std::vector<Step>> FoldableRuns(std::span<const Step> steps);

}  // namespace caravan::changes
