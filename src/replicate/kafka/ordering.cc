#include "replicate/kafka/ordering.h"

#include <algorithm>

#include "core/clock.h"
#include "replicate/capture.h"

namespace caravan::replicate {
namespace {

using Grain = SourcePosition::Grain;

constexpr const char* kStartAnew = "start a new store whose --base has the present rows";
/// Far longer than producers take to learn of new partitions.
constexpr std::chrono::hours kWaryAfterGrowth{1};

/// A commit takes its time before its place in the log, so the times of neighbours may be out of
/// order. A replay must not pass for new by that.
int64_t LatestTime(const SourcePosition& before, const SourcePosition& now) {
  constexpr int64_t kMostDisorder = 1'000'000;  // More is a clock that was set back.
  const bool is_neighbour = before.exists() && now.exists() && Compare(before, now) < 0 &&
                            now.time > 0 && before.time > now.time &&
                            before.time - now.time <= kMostDisorder;
  return is_neighbour ? before.time : now.time;
}

}  // namespace

bool Admit(const Delivery& delivery, TableProgress& table) {
  const SourcePosition& position = delivery.event.position;
  Watermark& mark = table.marks[delivery.partition.number];
  if (Precedes(position, table.floor) ||
      (position.only_rises && Precedes(position, mark.position))) {
    mark.replayed = 0;
    return false;
  }
  if (delivery.event.kind == Event::Kind::kTruncate && position.grain != Grain::kTransaction &&
      Coincides(position, table.floor)) {
    return false;
  }
  // The mark follows a position that goes back, so that whatever comes after it is made too.
  if (!Coincides(position, mark.position)) {
    const int64_t time = LatestTime(mark.position, position);
    mark.position = position;
    mark.position.time = time;
    mark.digests.clear();
    mark.replayed = -1;
  }
  return true;
}

bool IsRepeat(const Delivery& delivery, uint64_t digest, TableProgress& table) {
  const Event& event = delivery.event;
  if (event.position.grain < Grain::kStatement) return false;
  Watermark& mark = table.marks[delivery.partition.number];
  // A replay that began at an earlier position brings these again from the first.
  if (mark.replayed >= 0 && mark.replayed < std::ssize(mark.digests) &&
      mark.digests[mark.replayed] == digest) {
    ++mark.replayed;
    return true;
  }
  const bool is_replay_over = mark.replayed == std::ssize(mark.digests);
  if (std::ranges::count(mark.digests, digest) > 0) {
    if (!table.key.empty() || event.ordinal != 0 || event.position.grain == Grain::kChange) {
      return true;
    }
    if (!is_replay_over) {
      throw Refusal("this row of a table with no key is either a replay or a second, equal row",
                    "set the connector's provide.transaction.metadata=true, or give --key");
    }
  }
  mark.digests.push_back(digest);
  if (is_replay_over) ++mark.replayed;
  return false;
}

void RequireInOrder(const Delivery& delivery, bool spans_keys, const Dialect& dialect,
                    TableProgress& table) {
  const Event& event = delivery.event;
  const SourcePosition& position = event.position;
  const bool is_late = Precedes(position, table.latest);
  const bool is_tied = position.grain == Grain::kTransaction && Coincides(position, table.latest);
  if (!is_late && position.exists()) table.latest = position;
  if (delivery.topic.partitions.size() == 1) return;

  if (spans_keys && (!position.exists() || is_tied)) {
    throw Refusal(
        "this truncate or change of key has no source position that would order it "
        "against the topic's other partitions",
        "give the topic one partition");
  }
  if ((spans_keys && is_late) || Precedes(position, table.moved)) {
    throw Refusal(
        "this change came after a later one in another partition, and one of the two is a "
        "truncate or a change of key",
        std::string("run again, which mends it unless the later one is stored; else ") +
            kStartAnew);
  }
  if (spans_keys && event.kind == Event::Kind::kUpdate) table.moved = position;

  if (delivery.topic.grown == 0 || dialect.accepted.contains(Risk::kNewPartitions)) return;
  // Without positions the doubt never passes.
  const Time grown{std::chrono::microseconds(delivery.topic.grown)};
  if (!table.latest.exists() || (is_late && Now() < grown + kWaryAfterGrowth)) {
    throw Refusal(
        "the topic has gained partitions, so a later change to this row may have been "
        "made already",
        std::string(kStartAnew) +
            "; or, if the producer was stopped meanwhile, --accept "
            "new-partitions");
  }
}

}  // namespace caravan::replicate
