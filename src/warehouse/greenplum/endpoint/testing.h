#pragma once

// Simulated segments for the endpoint's tests. They use plain sockets, so that they share no code
// with what they test, and can break the protocol at will.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <openssl/ssl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <memory>
#include <string>
#include <thread>

#include "core/error.h"
#include "warehouse/greenplum/endpoint/transfer.h"

namespace caravan::greenplum {

inline EndpointOptions Loopback() { return {.listen = "127.0.0.1"}; }

inline std::string PathOf(const Transfer& transfer) {
  const std::string location = transfer.location();
  return location.substr(location.rfind('/'));
}

inline auto FailsWith(const std::string& message) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(message));
}

/// The test runner's timeout ends it if the condition never holds.
template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// Both ends of each connection are in this process.
inline void AllowManyConnections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

/// What a reader got, and how it ended: "end", "cut", or "error: " and the message.
struct Reading {
  std::string rows;
  std::string ending;
};

/// One connection. Once it has ended, writes do nothing and reads come short.
class FakeSegment {
 public:
  FakeSegment(const Endpoint& endpoint, const Transfer& transfer, int id, SSL_CTX* tls = nullptr)
      : path(PathOf(transfer)), id_(id), socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    std::signal(SIGPIPE, SIG_IGN);
    const timeval patience = {.tv_sec = 120};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address = {AF_INET, htons(endpoint.port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    if (tls == nullptr) return;
    tls_.reset(SSL_new(tls));
    SSL_set_fd(tls_.get(), socket_);
    SSL_connect(tls_.get());
  }
  FakeSegment(const FakeSegment&) = delete;
  FakeSegment& operator=(const FakeSegment&) = delete;
  ~FakeSegment() { HangUp(); }

  void HangUp() { close(std::exchange(socket_, -1)); }

  void Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t sent = tls_ ? SSL_write(tls_.get(), bytes.data(), std::ssize(bytes) & INT32_MAX)
                                : write(socket_, bytes.data(), bytes.size());
      if (sent <= 0) return;
      bytes.remove_prefix(sent);
    }
  }

  std::string Read(size_t size) {
    std::string bytes(size, '\0');
    size_t filled = 0;
    while (filled < size) {
      const auto room = static_cast<int>(size - filled);
      const ssize_t got =
          tls_ ? SSL_read(tls_.get(), &bytes[filled], room) : read(socket_, &bytes[filled], room);
      if (got <= 0) break;
      filled += got;
    }
    bytes.resize(filled);
    return bytes;
  }

  /// A reply's status, as in "200 OK", or "" if there is none. Its headers are left in `head`.
  std::string ReadStatus() {
    head.clear();
    while (!head.ends_with("\r\n\r\n")) {
      const std::string byte = Read(1);
      if (byte.empty()) return "";
      head += byte;
    }
    const size_t start = head.find(' ') + 1;
    return head.substr(start, head.find('\r') - start);
  }

  std::string Get(int protocol = 1) {
    WriteHead("GET", fmt::format("X-GP-PROTO: {}\r\n", protocol));
    return ReadStatus();
  }

  /// The next block, or how the rows ended.
  Reading ReadFrame() {
    const std::string start = Read(5);
    if (start.size() < 5) return {.ending = "cut"};
    uint32_t length = 0;
    std::memcpy(&length, &start[1], sizeof length);
    std::string payload = Read(ntohl(length));
    if (payload.size() < ntohl(length)) return {.ending = "cut"};
    if (start[0] == 'E') return {.ending = "error: " + payload};
    EXPECT_EQ(start[0], 'D');
    return payload.empty() ? Reading{.ending = "end"} : Reading{.rows = std::move(payload)};
  }

  Reading ReadAll() {
    Reading all;
    while (all.ending.empty()) {
      const Reading next = ReadFrame();
      all.rows += next.rows;
      all.ending = next.ending;
    }
    return all;
  }

  std::string BeginDownload() {
    Write(fmt::format("GET {}/{} HTTP/1.1\r\n\r\n", path, id_));
    return ReadStatus();
  }

  void BeginPost(int sequence, size_t length, std::string_view headers = "") {
    WriteHead("POST", fmt::format("X-GP-PROTO: 0\r\nX-GP-SEQ: {}\r\nContent-Length: {}\r\n{}",
                                  sequence, length, headers));
  }

  std::string Post(int sequence, std::string_view rows = "", std::string_view headers = "") {
    BeginPost(sequence, rows.size(), headers);
    Write(rows);
    return ReadStatus();
  }

  std::string PostDone(int sequence) { return Post(sequence, "", "X-GP-DONE: 1\r\n"); }

  void BeginUpload() {
    Write(fmt::format("PUT {}/{} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", path, id_));
  }

  /// In chunks of about curl's size, which pay no heed to rows.
  void Upload(std::string_view bytes) {
    constexpr size_t kChunk = 65524;
    for (size_t at = 0; at < bytes.size(); at += kChunk) {
      const std::string_view chunk = bytes.substr(at, kChunk);
      Write(fmt::format("{:x}\r\n", chunk.size()).append(chunk).append("\r\n"));
    }
  }

  std::string EndUpload() {
    Write("0\r\n\r\n");
    return ReadStatus();
  }

  std::string path;
  std::string xid = "1700000000-0000000042";
  std::string head;

 private:
  void WriteHead(std::string_view method, std::string_view headers) {
    Write(fmt::format(
        "{} {} HTTP/1.1\r\nX-GP-XID: {}\r\nX-GP-CID: 1\r\nX-GP-SN: 0\r\nX-GP-SEGMENT-ID: {}\r\n"
        "X-GP-SEGMENT-COUNT: 1000\r\nX-GP-LINE-DELIM-STR: \r\nX-GP_SEG_DATADIR: /data\r\n{}\r\n",
        method, path, xid, id_, headers));
  }

  int id_;
  int socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

/// A row of `size` bytes, newline included, that starts with `number`.
inline std::string Row(int number, size_t size) {
  std::string row = std::to_string(number);
  row.resize(size - 1, ' ');
  return row += '\n';
}

}  // namespace caravan::greenplum
