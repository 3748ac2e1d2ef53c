#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "core/clock.h"

// A log's times, which read `2026-01-31 04:05:06.789 CET`.
namespace caravan::health::digest {

bool IsLogTime(std::string_view text);

/// What the server's clock showed, as if that were UTC. `text` must be a log time.
Time WallClock(std::string_view text);

/// How far its zone is ahead of UTC. nullopt if the zone's name is unknown or has two meanings.
std::optional<std::chrono::minutes> OffsetOf(std::string_view text);

/// Reads `+03`, `-0330` or `+05:30`.
std::optional<std::chrono::minutes> ParseOffset(std::string_view text);

}  // namespace caravan::health::digest
