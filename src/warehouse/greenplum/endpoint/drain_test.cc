#include <deque>
#include <future>

#include "warehouse/greenplum/endpoint/drain_session.h"
#include "warehouse/greenplum/endpoint/testing.h"

namespace caravan::greenplum {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

constexpr std::string_view kOk = "200 OK";

class DrainTest : public testing::Test {
 public:
  FakeSegment& Connect(int id) { return segments.emplace_back(endpoint, drain, id); }

  FakeSegment& Poster(int id) {
    FakeSegment& segment = Connect(id);
    EXPECT_EQ(segment.Post(1), kOk);
    return segment;
  }

  FakeSegment& Uploader(int id) {
    FakeSegment& segment = Connect(id);
    segment.BeginUpload();
    return segment;
  }

  std::vector<std::string> ReceiveAll() {
    std::vector<std::string> blocks;
    while (const auto block = drain.Receive()) blocks.emplace_back(block->rows());
    return blocks;
  }

  auto ReceiveInBackground() {
    return std::async(std::launch::async, [this] { return ReceiveAll(); });
  }

  void ExpectFailure(const std::string& message) {
    EXPECT_THAT([&] { ReceiveAll(); }, FailsWith(message));
    EXPECT_THAT([&] { drain.Close(); }, FailsWith(message));
  }

  Endpoint endpoint{Loopback()};
  std::stop_source stop;
  static constexpr size_t kBudget = 2 << 20;
  Drain drain{endpoint, stop.get_token(), kBudget};
  std::deque<FakeSegment> segments;
};

TEST_F(DrainTest, GathersSmallPostsOfEachSegment) {
  FakeSegment& first = Poster(0);
  FakeSegment& second = Poster(3);
  EXPECT_EQ(first.Post(2, "a\n"), kOk);
  EXPECT_EQ(second.Post(2, "b\n"), kOk);
  EXPECT_EQ(first.Post(3, "c\n"), kOk);
  EXPECT_EQ(first.PostDone(3), kOk);
  EXPECT_EQ(second.PostDone(2), kOk);
  drain.Close();
  EXPECT_THAT(ReceiveAll(), ElementsAre("a\nc\n", "b\n"));
  EXPECT_THAT(drain.stats().segments, ElementsAre(0, 3));
  EXPECT_THAT(Connect(4).Post(1), StartsWith("410"));
}

TEST_F(DrainTest, TakesAResentPostOnce) {
  Poster(0);
  EXPECT_EQ(Poster(0).Post(2, "a\n"), kOk);
  EXPECT_EQ(Connect(0).Post(2, "a\n"), kOk);

  FakeSegment& cut = Connect(0);
  cut.BeginPost(3, 4);
  cut.Write("b\n");
  cut.HangUp();
  FakeSegment& overtaken = Connect(0);
  overtaken.BeginPost(3, 4);
  overtaken.Write("b\n");
  EXPECT_EQ(Connect(0).Post(3, "b\nc\n"), kOk);
  EXPECT_EQ(Connect(0).Post(4, "d\n"), kOk);
  overtaken.Write("c\n");
  EXPECT_THAT(overtaken.ReadStatus(), StartsWith("409"));

  EXPECT_EQ(Connect(0).PostDone(4), kOk);
  EXPECT_EQ(Connect(0).PostDone(4), kOk);
  drain.Close();
  EXPECT_THAT(ReceiveAll(), ElementsAre("a\nb\nc\nd\n"));
}

TEST_F(DrainTest, InvitesTheBodyOfAPostThatAsks) {
  FakeSegment& segment = Poster(0);
  segment.BeginPost(2, 2, "Expect: 100-continue\r\n");
  EXPECT_EQ(segment.ReadStatus(), "100 Continue");
  segment.Write("a\n");
  EXPECT_EQ(segment.ReadStatus(), kOk);
}

TEST(Drain, FailsOnStreamsThatMayHaveLostRows) {
  struct Case {
    std::string fault;
    std::function<std::string(FakeSegment&)> after_opening;
  };
  const Case cases[] = {
      {"skipped some of its rows", [](auto& s) { return s.Post(3, "a\n"); }},
      {"ended with rows missing", [](auto& s) { return s.PostDone(2); }},
      {"sent part of a row", [](auto& s) { return s.Post(2, "a\nb"); }},
      {"sent rows after its last", [](auto& s) { return s.PostDone(1), s.Post(2, "a\n"); }},
      {"sent its rows twice", [](auto& s) { return s.BeginUpload(), s.EndUpload(); }},
  };
  Endpoint endpoint(Loopback());
  for (const auto& [fault, after_opening] : cases) {
    Drain drain(endpoint);
    FakeSegment segment(endpoint, drain, 0);
    EXPECT_EQ(segment.Post(1), kOk);
    EXPECT_THAT(after_opening(segment), testing::MatchesRegex("40. segment 0 " + fault));
    EXPECT_THAT([&] { drain.Close(); }, FailsWith(fault));
  }
}

TEST_F(DrainTest, DoesNotEndJustBecauseAllSegmentsSoFarAreDone) {
  auto blocks = ReceiveInBackground();
  EXPECT_EQ(Poster(0).PostDone(1), kOk);
  FakeSegment& late = Poster(1);
  EXPECT_EQ(late.Post(2, "a\n"), kOk);
  EXPECT_EQ(late.PostDone(2), kOk);
  drain.Close();
  EXPECT_THAT(blocks.get(), ElementsAre("a\n"));
}

TEST_F(DrainTest, CannotCloseWithoutEveryDone) {
  EXPECT_EQ(Poster(0).PostDone(1), kOk);
  EXPECT_EQ(Poster(1).Post(2, "a\n"), kOk);
  EXPECT_THROW(drain.Close(), Error);
  ExpectFailure("segment 1 did not finish sending rows");
}

TEST_F(DrainTest, RefusesOtherStatementsAndOversizePostsAndGoesOn) {
  FakeSegment& ours = Poster(0);
  FakeSegment& other = Connect(1);
  other.xid = "1700000000-0000000043";
  EXPECT_THAT(other.Post(1), StartsWith("409"));
  FakeSegment& oversize = Connect(0);
  oversize.BeginPost(2, 2 * kLongestRow);
  EXPECT_THAT(oversize.ReadStatus(), StartsWith("400"));
  EXPECT_THAT(Connect(1).Get(), StartsWith("405"));
  EXPECT_EQ(ours.PostDone(1), kOk);
  EXPECT_NO_THROW(drain.Close());
}

TEST_F(DrainTest, GetsAFailureAcrossToASegmentThatIsStillSending) {
  FakeSegment& segment = Poster(0);
  drain.Fail("the disk is full");
  EXPECT_EQ(segment.Post(2, Row(0, 20 << 20)), "500 the disk is full");
}

TEST_F(DrainTest, CutsAnUploadIntoBlocksOfWholeRows) {
  std::string rows;
  for (int i = 0; i < 20000; ++i) rows += Row(i, 10 + i * 37 % 500);
  auto blocks = ReceiveInBackground();
  FakeSegment& segment = Uploader(0);
  segment.Upload(rows);
  EXPECT_EQ(segment.EndUpload(), kOk);
  EXPECT_EQ(Uploader(1).EndUpload(), kOk);
  drain.Close();

  std::string joined;
  for (const std::string& block : blocks.get()) {
    joined += block;
    EXPECT_EQ(block.back(), '\n');
    EXPECT_LE(block.size(), kBytesPerSegment);
    EXPECT_TRUE(block.size() >= kBytesPerSegment / 4 || joined.size() == rows.size());
  }
  EXPECT_TRUE(joined == rows);
  EXPECT_THAT(drain.stats().segments, ElementsAre(0, 1));
}

TEST_F(DrainTest, FailsWhenAnUploadEndsInsideARow) {
  FakeSegment& segment = Uploader(2);
  segment.Upload("a\nb");
  EXPECT_THAT(segment.EndUpload(), StartsWith("500"));
  ExpectFailure("the upload from segment 2 failed: it ended inside a row");
}

TEST_F(DrainTest, FailsWhenAnUploadIsCutBetweenRows) {
  FakeSegment& segment = Uploader(2);
  segment.Upload("a\n");
  segment.HangUp();
  ExpectFailure("the upload from segment 2 failed: the connection was cut");
}

TEST_F(DrainTest, FailsOnASecondUploadFromOneSegment) {
  EXPECT_EQ(Uploader(0).EndUpload(), kOk);
  EXPECT_THAT(Uploader(0).EndUpload(), StartsWith("409"));
  ExpectFailure("segment 0 sent its rows twice");
}

TEST_F(DrainTest, FailsOnARowPastTheLimit) {
  FakeSegment& segment = Uploader(0);
  const std::string piece(kBytesPerSegment, 'x');
  for (size_t sent = 0; sent <= kLongestRow; sent += piece.size()) segment.Upload(piece);
  ExpectFailure("a row is longer than 1 GiB");
}

TEST_F(DrainTest, TakesHugePostsFromManySegmentsAtOnce) {
  constexpr int kSegments = 8;
  const std::string huge = Row(7, 32 << 20);
  std::vector<std::jthread> threads(kSegments);
  for (int id = 0; id < kSegments; ++id) {
    threads[id] =
        std::jthread([&, &segment = Poster(id)] { EXPECT_EQ(segment.Post(2, huge), kOk); });
  }
  for (int i = 0; i < kSegments; ++i) EXPECT_TRUE(drain.Receive()->rows() == huge);
}

TEST(DrainSession, GrantsHugeBuffersInTurnsAndNoneWhileItsQueueIsFull) {
  constexpr size_t kHuge = 10 * kBytesPerSegment;
  DrainSession session(kBytesPerSegment);
  DrainSession::Claim first(session), second(session), small(session);
  std::string granted;
  first.Raise(kHuge, [&] { granted += "first "; });
  second.Raise(kHuge, [&] { granted += "second "; });
  small.Raise(kBytesPerSegment, [&] { granted += "small "; });
  EXPECT_EQ(std::exchange(granted, ""), "first small ");

  Block row;
  row.Append(Row(0, kHuge));
  session.AcceptRows(std::move(row), first);
  first.Raise(1, [&] { granted += "first "; });
  EXPECT_EQ(granted, "");
  EXPECT_EQ(session.Receive()->size(), kHuge);
  EXPECT_EQ(granted, "second first ");
}

TEST_F(DrainTest, TakesAHugeRowWhileAnotherWaitsForItsEnd) {
  const std::string huge = Row(7, 40 << 20);
  auto blocks = ReceiveInBackground();
  FakeSegment& waiting = Uploader(0);
  waiting.Upload(std::string_view(huge).substr(0, huge.size() - 1));
  FakeSegment& other = Uploader(1);
  other.Upload(huge);
  EXPECT_EQ(other.EndUpload(), kOk);
  waiting.Upload("\n");
  EXPECT_EQ(waiting.EndUpload(), kOk);
  drain.Close();
  EXPECT_TRUE(blocks.get() == std::vector({huge, huge}));
}

TEST_F(DrainTest, WakesReceiversWhenCancelled) {
  auto blocks = ReceiveInBackground();
  stop.request_stop();
  EXPECT_THAT([&] { blocks.get(); },
              testing::Throws<Error>(testing::Property(&Error::kind, ErrorKind::kCancelled)));
}

TEST_F(DrainTest, Takes500SegmentsPastAStalledOneInBoundedMemory) {
  constexpr int kSegments = 500;
  constexpr int kRowsEach = 8;
  constexpr size_t kRow = 256 << 10;
  AllowManyConnections();
  FakeSegment& stalled = Uploader(0);
  stalled.Upload("0 starts");
  for (int id = 1; id < kSegments; ++id) Connect(id);

  const auto post = [&](FakeSegment& segment, const std::string& row) {
    EXPECT_EQ(segment.Post(1), kOk);
    for (int i = 0; i < kRowsEach; ++i) EXPECT_EQ(segment.Post(2 + i, row), kOk);
    EXPECT_EQ(segment.PostDone(1 + kRowsEach), kOk);
  };
  const auto upload = [&](FakeSegment& segment, const std::string& row) {
    segment.BeginUpload();
    for (int i = 0; i < kRowsEach; ++i) segment.Upload(row);
    EXPECT_EQ(segment.EndUpload(), kOk);
  };
  const std::jthread statement([&] {
    std::vector<std::jthread> threads;
    for (int id = 1; id < kSegments; ++id) {
      threads.emplace_back([&, id] {
        id % 2 == 0 ? post(segments[id], Row(id, kRow)) : upload(segments[id], Row(id, kRow));
      });
    }
    threads.clear();
    stalled.Upload(" and ends\n");
    EXPECT_EQ(stalled.EndUpload(), kOk);
    drain.Close();
  });

  // Nobody receives until all have begun, and they have twice as much to send as may be held.
  WaitUntil([&] { return drain.stats().segments.size() == kSegments; });
  std::vector<int> rows(kSegments);
  while (const auto block = drain.Receive()) {
    for (size_t at = 0; at < block->size(); at += kRow) {
      ++rows.at(std::stoi(std::string(block->rows().substr(at, 8))));
    }
  }
  EXPECT_EQ(rows[0], 1);
  EXPECT_EQ(std::ranges::count(rows, kRowsEach), kSegments - 1);
  EXPECT_LE(drain.stats().peak_bytes, kBudget + kSegments * kBytesPerSegment);
}

}  // namespace
}  // namespace caravan::greenplum
