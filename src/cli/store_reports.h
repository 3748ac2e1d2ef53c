#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/console.h"
#include "store/expiry.h"

namespace caravan::cli {

void PrintVersions(const store::State& state, std::span<const store::Commit> commits,
                   bool may_be_more, const Console& console);

void PrintRebase(std::span<const store::Head> heads, store::Version version, bool dry_run,
                 double seconds, const Console& console);

void PrintExpiry(const store::Expiry& expiry, const store::ExpiryOptions& options,
                 const std::vector<std::string>& notes, const Console& console);

}  // namespace caravan::cli
