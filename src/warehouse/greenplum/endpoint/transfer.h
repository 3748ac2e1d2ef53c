#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "warehouse/greenplum/endpoint/block.h"
#include "warehouse/greenplum/endpoint/endpoint.h"

namespace caravan::greenplum {

/// What a transfer may hold for each segment, on top of its budget.
inline constexpr size_t kBytesPerSegment = size_t{1} << 20;
inline constexpr size_t kDefaultBudget = size_t{16} << 20;
inline constexpr size_t kLongestRow = size_t{1} << 30;

struct TransferStats {
  std::vector<int> segments;  // Those that have called, in ascending order.
  size_t bytes = 0;           // Of rows handed to segments, or accepted from them.
  size_t stolen_bytes = 0;    // Of those, what a Feed gave to a segment other than the one named.
  size_t peak_bytes = 0;      // The most that was held at once.
};

/// The rows of one SQL statement, under a random path that no other statement may use.
/// Safe to use from any thread. The first failure is final: from then on segments get errors, and
/// calls that move rows throw it. Destroying a transfer, or a stop request, is a failure.
///
/// The thread that runs the statement ends with Close() or Fail(). Before committing, compare the
/// rows moved with the server's count: the protocol acknowledges nothing.
class Transfer {
 public:
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// For the LOCATION of an external table: "gpfdist://host:port/path", or "gpfdists://...".
  [[nodiscard]] std::string location() const { return Url("gpfdist"); }
  /// For curl, in a COPY ... PROGRAM ... ON SEGMENT: "http://host:port/path/", or "https://...".
  /// Each segment adds its content id.
  [[nodiscard]] std::string program_url() const { return Url("http") + "/"; }
  [[nodiscard]] TransferStats stats() const;

  /// Says that the statement has succeeded. Throws, and fails the transfer, unless every stream
  /// ended properly and no row was left behind. Does not block.
  void Close();
  /// Says that the statement, or the work on its rows, has failed. Segments see `message`.
  void Fail(const std::string& message);

 protected:
  Transfer(Endpoint& endpoint, std::shared_ptr<Session> session, const std::stop_token& stop);
  ~Transfer();

  [[nodiscard]] Session& session() { return *session_; }

 private:
  [[nodiscard]] std::string Url(std::string_view scheme) const;

  Endpoint& endpoint_;
  std::shared_ptr<Session> session_;
  std::string path_;
  std::stop_callback<std::function<void()>> on_stop_;
};

/// A load: rows for one scan of a readable external table, or for one download (a GET) by each
/// segment. A reader that drops fails it.
///
/// To learn whether segments can reach the endpoint, Finish() a Feed at once, select from it under
/// a statement timeout, and see who is in stats().segments.
class Feed : public Transfer {
 public:
  /// Holds at most `budget`, plus kBytesPerSegment for each reader, plus one block.
  explicit Feed(Endpoint& endpoint, const std::stop_token& stop = {},
                size_t budget = kDefaultBudget);

  /// Queues whole rows, each ending in a newline, and blocks while the Feed is full.
  /// For an external table, `segment` is a preference: when the Feed is full or finished, a reader
  /// with nothing of its own takes what waits for others. Blocks of a quarter of kBytesPerSegment
  /// keep that rare. For downloads it is binding, since COPY ON SEGMENT moves no rows: the segment
  /// must exist, and a slow one holds up the rest.
  void Send(std::optional<int> segment, std::string rows);

  /// Lets readers see a clean end once the queue is empty; nothing else does. Call it only when the
  /// source has ended and been checked, and every Send() has returned. Does not block.
  void Finish();
};

/// An export: rows from a writable external table, or from one upload (a PUT) by each segment.
/// Uploads are cut at newlines, so they must be COPY text and not CSV.
class Drain : public Transfer {
 public:
  /// Holds at most `budget` plus kBytesPerSegment for each writer. Rows and POSTs that are longer
  /// than that share a second `budget`, and take turns once it is spent.
  explicit Drain(Endpoint& endpoint, const std::stop_token& stop = {},
                 size_t budget = kDefaultBudget);

  /// Waits for whole rows, mostly 256 KiB to 1 MiB of them; a longer POST arrives as it was sent.
  /// Gives nullopt once the Drain is closed and empty. Segments wait while nobody receives.
  [[nodiscard]] std::optional<Block> Receive();
};

}  // namespace caravan::greenplum
