#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/clock.h"

namespace caravan::archive {

/// The offsets from `from` up to, but without, `to`.
struct Gap {
  int64_t from = 0;
  int64_t to = 0;
};

/// How far one partition is archived.
struct Position {
  int64_t first = 0;  // Where the archive began.
  int64_t next = 0;   // Each offset before it was kept, filtered out, or is in a gap.
  int epoch = -1;     // The leader's, at the offset before `next`; -1 if unknown.
  int64_t end = 0;    // The partition's end, as its archiver last saw it.
  Time as_of;         // What reached Kafka before this is archived.
  std::vector<Gap> gaps;
};

using Positions = std::map<int, Position>;

/// One step of one partition. It may be empty, to begin a partition or to say that it is quiet.
struct Advance {
  int partition = 0;
  /// The archive's Position::next, or for a partition that it does not have yet, where to begin.
  int64_t from = 0;
  int64_t to = 0;
  /// If set, Kafka had deleted the offsets from `from` up to this one: they become a gap.
  std::optional<int64_t> lost_until;
  int epoch = -1;  // At the offset before `to`.
  int64_t end = 0;
  Time as_of;  // When `to` was seen to be the end; otherwise the last message's timestamp.
};

}  // namespace caravan::archive
