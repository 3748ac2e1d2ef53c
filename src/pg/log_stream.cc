#include "pg/log_stream.h"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/clock.h"
#include "pg/big_endian.h"
#include "pg/url.h"

namespace caravan::pg {
namespace {

using namespace std::chrono_literals;

constexpr size_t kChunkBytes = 512 << 10;
constexpr size_t kQueueBytes = 8 << 20;
constexpr size_t kDataHeader = 25;  // The kind, two positions and a time.
constexpr size_t kKeepaliveBytes = 18;
constexpr auto kGlance = 20ms;
constexpr std::chrono::sys_days kPostgresEpoch = 2000y / 1 / 1;

/// As long as the server would wait for Caravan, and as long again.
std::chrono::milliseconds FindPatience(Connection& connection) {
  const int64_t timeout =
      connection
          .Execute(
              "SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout'")[0]
          .Int(0);
  return timeout > 0 ? 2 * std::chrono::milliseconds(timeout) : 120s;
}

}  // namespace

Lsn ParseLsn(const std::string& text) {
  char* slash = nullptr;
  const Lsn high = std::strtoull(text.c_str(), &slash, 16);
  return *slash == '/' ? high << 32 | std::strtoull(slash + 1, nullptr, 16) : 0;
}

std::string FormatLsn(Lsn position) {
  return fmt::format("{:X}/{:X}", position >> 32, static_cast<uint32_t>(position));
}

LogStream::LogStream(Connection connection, const std::string& command, Lsn confirmed, Job& job)
    : connection_(std::move(connection)),
      job_(job),
      patience_(FindPatience(connection_)),
      confirmed_(confirmed) {
  connection_.Execute(command);
  reader_ = std::jthread([this](const std::stop_token& closing) {
    try {
      Read(closing);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      // A server that is shutting down waits for as long as this stays open.
      shutdown(connection_.socket(), SHUT_RDWR);
      job_.Cancel();
    }
  });
}

bool LogStream::Next(Message& message) {
  if (unread_.empty()) {
    ThrowIfFailed();
    job_.ThrowIfCancelled();
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kGlance, [this] { return !chunks_.empty(); })) return false;
    unread_ = chunk_ = std::move(chunks_.front());
    chunks_.pop_front();
    queued_ -= chunk_.size();
    changed_.notify_one();
  }
  const std::string_view frame = unread_.substr(sizeof(uint32_t), Load<uint32_t>(&unread_.front()));
  unread_.remove_prefix(sizeof(uint32_t) + frame.size());
  if (frame.size() > kDataHeader && frame[0] == 'w') {
    message = {.data = frame.substr(kDataHeader)};
  } else if (frame.size() == kKeepaliveBytes && frame[0] == 'k') {
    message = {.decoded = Load<Lsn>(&frame[1]), .is_urgent = frame.back() != 0};
  } else {
    throw Error("the server sent a replication message that Caravan does not know");
  }
  return true;
}

void LogStream::ThrowIfFailed() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void LogStream::Close() {
  reader_ = {};
  if (failure_) return;
  try {
    Report();
    if (PQputCopyEnd(connection_.handle_.get(), nullptr) != 1) return;
    connection_.Flush();
    for (const auto end = Clock::now() + 2s; Clock::now() < end; Await(kGlance)) {
      if (std::string ignored; !Drain(ignored)) {
        connection_.Collect();
        return;
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run confirms it again.
  }
}

void LogStream::Read(const std::stop_token& closing) {
  const auto interval = std::min<Clock::duration>(patience_ / 8, 1s);
  auto heard = Clock::now();
  Clock::time_point reported;
  Lsn confirmed = 0;
  constexpr auto kNap = 300us;
  while (!closing.stop_requested()) {
    if (Clock::now() - reported >= interval || confirmed != confirmed_) {
      confirmed = confirmed_;
      Report();
      reported = Clock::now();
    }
    if (!HasRoom()) {
      heard = Clock::now();
      continue;
    }
    std::string chunk;
    if (!Drain(chunk)) {
      connection_.Collect();
      throw Error(DescribeUrl(connection_.url_) + " has ended the stream of changes");
    }
    if (chunk.empty()) {
      if (Clock::now() - heard > patience_) {
        throw Error(fmt::format("{} has been silent for {}s", DescribeUrl(connection_.url_),
                                patience_ / 1s));
      }
      Await(kGlance);
      if (connection_.IsReadable()) heard = Clock::now();
      continue;
    }
    heard = Clock::now();
    const bool is_full = chunk.size() >= kChunkBytes;
    {
      const std::scoped_lock lock(mutex_);
      queued_ += chunk.size();
      chunks_.push_back(std::move(chunk));
    }
    changed_.notify_one();
    // The server sends each message by itself. Waking for each would cost it more than decoding.
    if (!is_full) std::this_thread::sleep_for(kNap);
  }
}

bool LogStream::Drain(std::string& chunk) {
  for (bool has_received = false; chunk.size() < kChunkBytes;) {
    char* message = nullptr;
    const int size = PQgetCopyData(connection_.handle_.get(), &message, 1);
    if (size < -1) connection_.ThrowLost();
    if (size < 0) return false;
    if (size == 0) {
      if (has_received && !connection_.IsReadable()) break;
      connection_.Receive();
      has_received = true;
      continue;
    }
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(message, PQfreemem);
    std::array<char, sizeof(uint32_t)> prefix{};
    Store(static_cast<uint32_t>(size), prefix.data());
    chunk.append(prefix.data(), prefix.size()).append(message, size);
  }
  return true;
}

bool LogStream::HasRoom() {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, kGlance, [this] { return queued_ < kQueueBytes; });
}

void LogStream::Report() {
  const Lsn position = confirmed_;
  std::array<char, 34> status{'r'};
  char* out = status.data() + 1;
  for (int i = 0; i < 3; ++i) out = Store(position, out);  // Written, flushed and applied.
  out = Store(int64_t{(Now() - kPostgresEpoch).count()}, out);
  *out = 1;  // Asks for a reply, so that silence means something.
  pg_conn* const handle = connection_.handle_.get();
  if (PQputCopyData(handle, status.data(), status.size()) < 0 || PQflush(handle) < 0) {
    connection_.ThrowLost();
  }
}

void LogStream::Await(std::chrono::milliseconds time) const {
  pollfd request{connection_.socket(), POLLIN, 0};
  poll(&request, 1, static_cast<int>(time.count()));
}

}  // namespace caravan::pg
