#pragma once

#include <cstdint>

#include "archive/intake/courier.h"

namespace caravan::archive::intake {

/// How --memory is shared out.
struct Budget {
  explicit Budget(const Limits& limits);

  int64_t feed = 0;
  Load::Sizes load;
  Limits sealing;
};

enum class ShiftEnd : std::uint8_t {
  kCaughtUp,  // Each of its partitions is committed up to the goal.
  kStopped,   // Post::asked was cancelled.
  kChanged,   // The share, or else the archive: begin again from its positions.
};

/// Reads and commits one share of the partitions, from the archive's positions on. With a `goal`,
/// it ends there. Throws kafka::OffsetGone after committing all that came before.
ShiftEnd WorkShift(const Post& post, const kafka::Membership::Share& share, const Positions& start,
                   Edges edges, const Offsets* goal);

}  // namespace caravan::archive::intake
