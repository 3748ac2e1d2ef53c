#pragma once

#include "cli/common_options.h"
#include "copy/request.h"

namespace caravan::cli {

/// The options that `copy` and `verify` share.
void AddRequestOptions(CLI::App& command, copy::Request& request, CommonOptions& common,
                       Console& console);

/// After parsing: looks up named places, and returns the limits.
Limits Settle(copy::Request& request, const CommonOptions& common);

}  // namespace caravan::cli
