#pragma once

// What the readers of several kinds of entry share.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "service/config/config.h"
#include "service/config/section.h"

namespace caravan::service {

enum class PlaceKind : std::uint8_t { kDatabase, kKafka, kFolder };
PlaceKind KindOf(const std::string& url);

/// The name that `key` gives, which must be that of a place of one of these kinds.
std::string RequirePlace(const Section& section, std::string_view key,
                         const std::vector<PlaceKind>& kinds, const Config& config);
/// The same for a list, which may be missing.
std::vector<std::string> ReadPlaces(const Section& section, std::string_view key,
                                    const std::vector<PlaceKind>& kinds, const Config& config);

/// Throws unless it has only letters, digits, _ and -.
void RequirePlainName(const Section& section, std::string_view key, const std::string& name);

/// Reads a list of tables' names and patterns into `texts`.
std::vector<TablePattern> ReadPatterns(const Section& section, std::string_view key,
                                       std::vector<std::string>& texts);

/// jobs, memory and max_rate.
void ReadLimits(const Section& section, Limits& limits);

/// Takes the place that `key` names for one source's use.
std::string ClaimShelf(const Section& section, std::string_view key, Shelf::Use use,
                       const std::string& source, Config& config);

}  // namespace caravan::service
