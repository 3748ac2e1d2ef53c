#include "files/write/sequencer.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "core/error.h"

namespace caravan::files {
namespace {

TEST(Sequencer, DeliversInTheOrderOfTheSlicesWithAnyRoom) {
  constexpr int64_t kSlices = 300;
  for (const int64_t room : {0, 3, 1000}) {
    std::vector<int64_t> delivered;
    Sequencer sequencer([&](const Piece& piece) { delivered.push_back(piece.rows); }, {});
    sequencer.AddRoom(room);
    std::atomic<int64_t> next = 0;
    const auto work = [&] {
      for (int64_t slice = 0; (slice = next++) < kSlices; sequencer.End(slice)) {
        for (int64_t i = 0; i < slice % 3; ++i) {
          sequencer.Put(slice, {.rows = slice * 3 + i, .bytes = 1});
        }
      }
    };
    {
      const std::jthread second(work);
      const std::jthread third(work);
      work();
    }
    EXPECT_EQ(delivered.size(), kSlices);
    EXPECT_TRUE(std::ranges::is_sorted(delivered));
  }
}

TEST(Sequencer, AStopEndsTheWaitForATurn) {
  const std::stop_source stop;
  Sequencer sequencer([](const Piece&) { FAIL(); }, stop.get_token());
  const std::jthread waiter([&] { EXPECT_THROW(sequencer.Put(1, {.bytes = 1}), Error); });
  stop.request_stop();
}

}  // namespace
}  // namespace caravan::files
