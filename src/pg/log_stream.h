#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "core/job.h"
#include "pg/connection.h"

namespace caravan::pg {

/// A position in the write-ahead log.
using Lsn = uint64_t;

/// Reads `16/B374D848`. An empty text is 0.
Lsn ParseLsn(const std::string& text);
std::string FormatLsn(Lsn position);

/// The messages of a START_REPLICATION. A thread of its own reads them and keeps the server
/// informed, however long the caller is busy. If the server fails or falls silent, it cancels
/// `job`, whose other sessions would otherwise wait for it too.
class LogStream {
 public:
  struct Message {
    std::string_view data;   // The output plugin's. Empty for a keepalive,
    Lsn decoded = 0;         // which says how far the server has come,
    bool is_urgent = false;  // and whether it waits to be confirmed, as it does to shut down.
  };

  /// `connection` is for replication. All before `confirmed` is durable here.
  LogStream(Connection connection, const std::string& command, Lsn confirmed, Job& job);

  /// The next message, valid until the next call. False if none comes for a moment.
  bool Next(Message& message);
  /// Lets the server forget its log up to there. Safe from any thread.
  void Confirm(Lsn position) { confirmed_ = position; }
  /// Throws what ended the stream, if anything has.
  void ThrowIfFailed();
  /// Sends the last confirmation, and gives the server a moment to let go of the slot.
  void Close();

 private:
  using Clock = std::chrono::steady_clock;

  void Read(const std::stop_token& closing);
  /// Adds the messages that have arrived to `chunk`, each after its size. False at their end.
  bool Drain(std::string& chunk);
  bool HasRoom();
  void Report();
  void Await(std::chrono::milliseconds time) const;

  Connection connection_;
  Job& job_;
  Clock::duration patience_;
  std::atomic<Lsn> confirmed_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> chunks_;
  size_t queued_ = 0;  // Their bytes.
  std::exception_ptr failure_;
  std::string chunk_;
  std::string_view unread_;
  std::jthread reader_;
};

}  // namespace caravan::pg
