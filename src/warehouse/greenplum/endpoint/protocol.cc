#include "warehouse/greenplum/endpoint/protocol.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/endian/conversion.hpp>
#include <charconv>
#include <cstring>

#include "warehouse/greenplum/endpoint/drain_session.h"
#include "warehouse/greenplum/endpoint/feed_session.h"

namespace caravan::greenplum {
namespace {

using Claim = DrainSession::Claim;

// The longest row, with room for its neighbours.
constexpr size_t kLongestBlock = kLongestRow + kBlockBytes;

/// Calls `start`, and suspends until the Wake that it was given is called, from any thread.
Task<> Suspend(std::function<void(Wake)> start) {
  return asio::async_initiate<const asio::use_awaitable_t<>, void()>(
      [start = std::move(start)]<typename Handler>(Handler handler) {
        auto shared = std::make_shared<Handler>(std::move(handler));
        start([shared] { asio::post(std::move(*shared)); });
      },
      asio::use_awaitable);
}

template <typename T>
T ParseNumber(std::string_view text, std::string_view what, T least) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < least) {
    throw Refusal(HttpStatus::kBadRequest, fmt::format("bad or missing {}", what));
  }
  return number;
}

int ParseSegment(std::string_view text) { return ParseNumber<int16_t>(text, "segment id", 0); }

/// Names one external scan or insert, the same on all its segments.
std::string StatementOf(const Connection& request) {
  return fmt::format("{}/{}/{}", request.header("X-GP-XID"), request.header("X-GP-CID"),
                     request.header("X-GP-SN"));
}

Task<> WriteFrames(std::shared_ptr<Connection> connection, std::shared_ptr<FeedSession> feed,
                   int segment) {
  // Without this header, so spelled, a segment takes a cut connection for the end of its rows.
  co_await connection->Write("HTTP/1.0 200 OK\r\nX-GP-PROTO: 1\r\nConnection: close\r\n\r\n");
  while (true) {
    Frame frame;
    co_await Suspend([&](Wake wake) { feed->Take(segment, frame, std::move(wake)); });
    std::array<char, 5> head = {frame.type};
    boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&head[1]),
                                 static_cast<uint32_t>(frame.payload.size()));
    co_await connection->Write({head.data(), head.size()}, frame.payload);
    if (frame.is_last()) co_return;
  }
}

// Chunked, because only then does curl take a cut connection for a failure.
Task<> WriteChunks(std::shared_ptr<Connection> connection, std::shared_ptr<FeedSession> feed,
                   int segment) {
  co_await connection->Write(
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n");
  while (true) {
    Frame frame;
    co_await Suspend([&](Wake wake) { feed->Take(segment, frame, std::move(wake)); });
    if (frame.type == Frame::kError) co_return connection->Close();
    if (frame.is_last()) co_return co_await connection->Write("0\r\n\r\n");
    const std::string size = fmt::format("{:x}\r\n", frame.payload.size());
    co_await connection->Write(size, frame.payload);
    co_await connection->Write("\r\n");
  }
}

/// Runs `writer` beside a read that notices when the segment hangs up, even while there is nothing
/// to write.
Task<> ServeReader(std::shared_ptr<Connection> connection, FeedSession& feed, int segment,
                   Task<> writer) {
  asio::co_spawn(co_await asio::this_coro::executor, std::move(writer),
                 [connection](const std::exception_ptr& error) {
                   if (error) connection->Close();
                 });
  co_await connection->WaitForHangUp();
  feed.Leave(segment);
}

Task<> ServeScan(std::shared_ptr<Connection> connection, std::shared_ptr<FeedSession> feed) {
  if (connection->header("X-GP-PROTO") != "1") {
    throw Refusal(HttpStatus::kBadRequest, "rows are served only with X-GP-PROTO: 1");
  }
  const int segment = ParseSegment(connection->header("X-GP-SEGMENT-ID"));
  feed->JoinScan(StatementOf(*connection), segment);
  co_await ServeReader(connection, *feed, segment, WriteFrames(connection, feed, segment));
}

Task<> ServeDownload(std::shared_ptr<Connection> connection, std::shared_ptr<FeedSession> feed,
                     int segment) {
  feed->JoinDownload(segment);
  co_await ServeReader(connection, *feed, segment, WriteChunks(connection, feed, segment));
}

/// Reads a request's body into a block, within what the session lets it hold.
class BodyReader {
 public:
  BodyReader(Connection& connection, DrainSession& drain)
      : connection_(connection), drain_(drain), claim_(std::make_shared<Claim>(drain)) {}

  [[nodiscard]] Claim& claim() { return *claim_; }

  Task<> Reserve(Block& block, size_t capacity) {
    co_await Suspend([&](Wake wake) { claim_->Raise(capacity, std::move(wake)); });
    drain_.CheckOpen();
    block.Reserve(capacity);
  }

  /// Returns the bytes that were added, which are none only at the end of the body.
  Task<std::string_view> ReadMore(Block& block) {
    constexpr std::chrono::milliseconds kStall(500);
    std::optional<asio::steady_timer> stall;
    if (block.capacity() > kBytesPerSegment) {
      stall.emplace(co_await asio::this_coro::executor, kStall);
      stall->async_wait([weak = std::weak_ptr(claim_)](const boost::system::error_code& cancelled) {
        if (const auto claim = weak.lock(); claim && !cancelled) claim->YieldTurn();
      });
    }
    const size_t old_size = block.size();
    block.Extend(co_await connection_.ReadBody(block.spare()));
    co_return block.rows().substr(old_size);
  }

 private:
  Connection& connection_;
  DrainSession& drain_;
  std::shared_ptr<Claim> claim_;
};

// A POST that is cut short is no failure: nothing of it is kept, and the segment sends it again.
Task<> ServePost(Connection& connection, DrainSession& drain) {
  const DrainSession::Post post = {
      .statement = StatementOf(connection),
      .segment = ParseSegment(connection.header("X-GP-SEGMENT-ID")),
      .sequence = ParseNumber<int64_t>(connection.header("X-GP-SEQ"), "X-GP-SEQ", 1),
      .is_done = !connection.header("X-GP-DONE").empty(),
  };
  const std::optional<uint64_t> length = connection.content_length();
  if (!length || *length > kLongestBlock) {
    throw Refusal(HttpStatus::kBadRequest, "a POST needs a Content-Length of at most 1 GiB");
  }
  drain.CheckOpen();
  co_await connection.InviteBody();

  BodyReader reader(connection, drain);
  Block body;
  if (*length > 0) co_await reader.Reserve(body, *length);
  while (body.size() < *length) co_await reader.ReadMore(body);
  drain.AcceptPost(post, std::move(body), reader.claim());
  co_await connection.ReplyOk();
}

Task<> ReadUpload(Connection& connection, DrainSession& drain) {
  co_await connection.InviteBody();
  BodyReader reader(connection, drain);
  Block block;
  size_t whole = 0;  // Bytes of `block` that are whole rows.
  while (true) {
    if (block.spare().empty()) {
      if (block.size() > kLongestRow) throw Error("a row is longer than 1 GiB");
      co_await reader.Reserve(block, std::clamp(2 * block.size(), kBlockBytes, kLongestBlock));
    }
    const std::string_view added = co_await reader.ReadMore(block);
    if (added.empty()) break;
    if (const void* newline = memrchr(added.data(), '\n', added.size())) {
      whole = static_cast<const char*>(newline) + 1 - block.rows().data();
    }
    if (whole > 0 && block.size() >= kBlockBytes) {
      Block rest = block.SplitOff(std::exchange(whole, 0));
      drain.AcceptRows(std::exchange(block, std::move(rest)), reader.claim());
    }
  }
  if (whole < block.size()) throw Error("it ended inside a row");
  drain.AcceptRows(std::move(block), reader.claim());
}

Task<> ServeUpload(Connection& connection, DrainSession& drain, int segment) {
  drain.BeginUpload(segment);
  const auto fail = [&](std::string_view cause) {
    drain.Fail(Error(fmt::format("the upload from segment {} failed: {}", segment, cause)));
  };
  try {
    co_await ReadUpload(connection, drain);
  } catch (const boost::system::system_error&) {
    fail("the connection was cut");
  } catch (const std::exception& error) {
    fail(error.what());
  }
  drain.EndUpload(segment);
  co_await connection.ReplyOk();
}

}  // namespace

Task<> ServeRequest(std::shared_ptr<Connection> connection, std::shared_ptr<Session> session,
                    std::string_view subpath) {
  const std::string_view method = connection->method();
  const auto feed = std::dynamic_pointer_cast<FeedSession>(session);
  const auto drain = std::dynamic_pointer_cast<DrainSession>(session);
  const bool is_gpfdist = subpath.empty();
  if (feed && method == "GET" && is_gpfdist) {
    co_await ServeScan(connection, feed);
  } else if (feed && method == "GET") {
    co_await ServeDownload(connection, feed, ParseSegment(subpath.substr(1)));
  } else if (drain && method == "POST" && is_gpfdist) {
    co_await ServePost(*connection, *drain);
  } else if (drain && method == "PUT" && !is_gpfdist) {
    co_await ServeUpload(*connection, *drain, ParseSegment(subpath.substr(1)));
  } else {
    throw Refusal(HttpStatus::kMethodNotAllowed, "this path is not for that method");
  }
}

}  // namespace caravan::greenplum
