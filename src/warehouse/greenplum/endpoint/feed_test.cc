#include <deque>
#include <future>

#include "warehouse/greenplum/endpoint/testing.h"

namespace caravan::greenplum {
namespace {

using testing::AnyOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::StartsWith;

class FeedTest : public testing::Test {
 public:
  FakeSegment& Connect(int id) { return segments.emplace_back(endpoint, *feed, id); }

  FakeSegment& Reader(int id) {
    FakeSegment& segment = Connect(id);
    EXPECT_EQ(segment.Get(), "200 OK");
    return segment;
  }

  /// Sends until the feed fails, and returns the failure.
  std::future<Error> SendForEver() {
    return std::async(std::launch::async, [this] {
      try {
        while (true) feed->Send(0, Row(0, kBytesPerSegment));
      } catch (const Error& error) {
        return error;
      }
    });
  }

  Endpoint endpoint{Loopback()};
  std::stop_source stop;
  static constexpr size_t kBudget = 2 << 20;
  std::optional<Feed> feed{std::in_place, endpoint, stop.get_token(), kBudget};
  std::deque<FakeSegment> segments;
};

TEST_F(FeedTest, GivesEachSegmentItsOwnRows) {
  FakeSegment& first = Reader(0);
  FakeSegment& second = Reader(1);
  feed->Send(1, "b\n");
  feed->Send(0, "");  // Must not become the frame that ends the rows.
  feed->Send(0, "a\n");
  feed->Send(1, "c\n");
  EXPECT_EQ(first.ReadFrame().rows, "a\n");
  EXPECT_EQ(second.ReadFrame().rows, "b\n");
  EXPECT_EQ(second.ReadFrame().rows, "c\n");
  feed->Finish();
  EXPECT_THAT(first.ReadAll(), FieldsAre("", "end"));
  EXPECT_THAT(second.ReadAll(), FieldsAre("", "end"));
  feed->Close();
  EXPECT_EQ(feed->stats().bytes, 6);
  EXPECT_EQ(feed->stats().stolen_bytes, 0);
}

TEST_F(FeedTest, KeepsRowsForASegmentThatIsYetToConnect) {
  FakeSegment& early = Reader(0);
  feed->Send(1, "late\n");
  feed->Send(std::nullopt, "anyone\n");
  EXPECT_EQ(early.ReadFrame().rows, "anyone\n");
  EXPECT_EQ(Reader(1).ReadFrame().rows, "late\n");
}

TEST_F(FeedTest, GivesAwayTheRowsOfSegmentsThatNeverConnect) {
  constexpr size_t kBlocks = 20;
  const std::jthread sender([this] {
    for (size_t i = 0; i < kBlocks; ++i) feed->Send(1 + i % 3, Row(0, kBytesPerSegment));
    feed->Finish();
  });
  const Reading reading = Reader(0).ReadAll();
  EXPECT_EQ(reading.rows.size(), kBlocks * kBytesPerSegment);
  EXPECT_EQ(reading.ending, "end");
  EXPECT_EQ(feed->stats().stolen_bytes, reading.rows.size());
}

TEST_F(FeedTest, CarriesARowFarLargerThanItsBudget) {
  const std::string huge = Row(7, 100 << 20);
  feed->Send(0, huge);
  feed->Finish();
  EXPECT_TRUE(Reader(0).ReadAll().rows == huge);
}

TEST_F(FeedTest, EndsCleanlyForLateJoinersAndSaysWhoCalled) {
  feed->Finish();
  for (const int id : {5, 2}) {
    FakeSegment& segment = Reader(id);
    EXPECT_THAT(segment.head, HasSubstr("\r\nX-GP-PROTO: 1\r\n"));
    EXPECT_THAT(segment.ReadAll(), FieldsAre("", "end"));
    segment.HangUp();
  }
  feed->Close();
  EXPECT_THAT(feed->stats().segments, ElementsAre(2, 5));
  EXPECT_THAT(Connect(3).Get(), StartsWith("410"));
}

TEST_F(FeedTest, TellsEveryReaderAndJoinerOfAFailure) {
  FakeSegment& first = Reader(0);
  FakeSegment& second = Reader(1);
  feed->Fail("bad\r\nfile");
  feed->Fail("a later failure");
  EXPECT_EQ(first.ReadAll().ending, "error: bad\r\nfile");
  EXPECT_EQ(second.ReadAll().ending, "error: bad\r\nfile");
  EXPECT_EQ(Connect(2).Get(), "500 bad??file");
  EXPECT_THAT([&] { feed->Finish(); }, FailsWith("bad"));
  EXPECT_THAT([&] { feed->Close(); }, FailsWith("bad"));
}

TEST_F(FeedTest, NeverEndsCleanlyFromItsDestructor) {
  FakeSegment& segment = Reader(0);
  feed.reset();
  EXPECT_EQ(segment.ReadAll().ending, "error: the transfer was abandoned");
}

TEST_F(FeedTest, NeverPutsAnErrorInsideAFrame) {
  FakeSegment& segment = Reader(0);
  const std::string huge = Row(7, 50 << 20);
  feed->Send(0, huge);
  WaitUntil([&] { return feed->stats().bytes > 0; });
  feed->Fail("late");
  const Reading reading = segment.ReadAll();
  EXPECT_TRUE(reading.rows == huge || reading.rows.empty());
  EXPECT_THAT(reading.ending, AnyOf("error: late", "cut"));
}

TEST_F(FeedTest, FailsWhenAReaderDrops) {
  FakeSegment& dropping = Reader(0);
  auto failure = SendForEver();
  dropping.ReadFrame();
  dropping.HangUp();
  EXPECT_STREQ(failure.get().what(), "segment 0 hung up before the end of its rows");
}

TEST_F(FeedTest, FailsWhenAnIdleReaderDrops) {
  FakeSegment& other = Reader(0);
  Reader(1).HangUp();
  EXPECT_THAT(other.ReadAll().ending, StartsWith("error: segment 1 hung up"));
}

TEST_F(FeedTest, FailsOnASecondGetFromOneSegment) {
  feed->Send(0, "a\n");
  feed->Finish();
  EXPECT_EQ(Reader(0).ReadAll().ending, "end");
  EXPECT_THAT(Connect(0).Get(), StartsWith("409"));
  EXPECT_THAT([&] { feed->Close(); }, FailsWith("can be read only once"));
}

TEST_F(FeedTest, RefusesOtherStatementsAndProtocolsAndGoesOn) {
  FakeSegment& ours = Reader(0);
  FakeSegment& other = Connect(1);
  other.xid = "1700000000-0000000043";
  EXPECT_THAT(other.Get(), StartsWith("409"));
  EXPECT_THAT(Connect(1).Get(0), StartsWith("400"));
  EXPECT_THAT(Connect(-7).Get(), StartsWith("400"));
  EXPECT_THAT(Connect(1).Post(1), StartsWith("405"));
  feed->Send(1, "a\n");
  feed->Finish();
  EXPECT_THAT(ours.ReadAll(), FieldsAre("a\n", "end"));
}

TEST_F(FeedTest, NeverGivesADownloadTheRowsOfAnotherSegment) {
  feed->Send(1, "other\n");
  feed->Send(0, Row(7, 26));
  feed->Finish();
  FakeSegment& first = Connect(0);
  ASSERT_EQ(first.BeginDownload(), "200 OK");
  EXPECT_THAT(first.head, HasSubstr("Transfer-Encoding: chunked"));
  const std::string chunks = "1a\r\n" + Row(7, 26) + "\r\n0\r\n\r\n";
  EXPECT_EQ(first.Read(chunks.size()), chunks);

  EXPECT_THAT(Connect(1).Get(), StartsWith("409"));
  FakeSegment& second = Connect(1);
  ASSERT_EQ(second.BeginDownload(), "200 OK");
  EXPECT_EQ(second.Read(16), "6\r\nother\n\r\n0\r\n\r\n");
  EXPECT_NO_THROW(feed->Close());
}

TEST_F(FeedTest, CutsADownloadBeforeItsLastChunkOnFailure) {
  FakeSegment& segment = Connect(0);
  ASSERT_EQ(segment.BeginDownload(), "200 OK");
  feed->Fail("bad file");
  EXPECT_EQ(segment.Read(1), "");
}

TEST_F(FeedTest, CannotCloseWithRowsUnread) {
  feed->Send(0, "a\n");
  feed->Finish();
  EXPECT_THAT([&] { feed->Close(); }, FailsWith("before the segments had read all rows"));
}

TEST_F(FeedTest, RefusesPartOfARow) {
  EXPECT_THAT([&] { feed->Send(0, "a\nb"); }, FailsWith("must end with a newline"));
}

TEST_F(FeedTest, RefusesRowsAfterTheEnd) {
  feed->Finish();
  EXPECT_THAT([&] { feed->Send(0, "a\n"); }, FailsWith("after the end"));
  EXPECT_THAT([&] { feed->Close(); }, FailsWith("after the end"));
}

TEST_F(FeedTest, BlocksSendersAtItsBudgetUntilCancelled) {
  auto failure = SendForEver();
  WaitUntil([&] { return feed->stats().peak_bytes >= kBudget; });
  stop.request_stop();
  EXPECT_EQ(failure.get().kind(), ErrorKind::kCancelled);
  EXPECT_EQ(feed->stats().peak_bytes, kBudget);
}

TEST_F(FeedTest, Serves500SegmentsPastAStalledOneInBoundedMemory) {
  constexpr int kSegments = 500;
  constexpr size_t kBlock = 256 << 10;
  constexpr size_t kBound = kBudget + kSegments * kBytesPerSegment + kBlock;
  constexpr int kBlocks = 2 * kBound / kBlock;
  AllowManyConnections();
  for (int id = 0; id < kSegments; ++id) Reader(id);

  std::vector<std::atomic<int>> copies(kBlocks);
  const auto read = [&](FakeSegment& segment) {
    Reading frame;
    while ((frame = segment.ReadFrame()).ending.empty()) ++copies.at(std::stoi(frame.rows));
    EXPECT_EQ(frame.ending, "end");
  };
  {
    std::vector<std::jthread> threads;
    for (int id = 1; id < kSegments; ++id) threads.emplace_back(read, std::ref(segments[id]));
    // More than the feed may hold is meant for segment 0, which reads nothing until the others end.
    for (int i = 0; i < kBlocks; ++i) feed->Send(i % 4 == 1 ? i % kSegments : 0, Row(i, kBlock));
    feed->Finish();
  }
  read(segments[0]);

  feed->Close();
  EXPECT_EQ(std::count(copies.begin(), copies.end(), 1), kBlocks);
  EXPECT_LE(feed->stats().peak_bytes, kBound);
}

}  // namespace
}  // namespace caravan::greenplum
