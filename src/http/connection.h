#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "http/refusal.h"

namespace boost::asio::ssl {
class context;  // NOLINT(readability-identifier-naming): Boost names it.
}

namespace caravan::http {

namespace asio = boost::asio;

template <typename T = void>
using Task = asio::awaitable<T>;

/// The request line and the headers together.
inline constexpr uint32_t kLongestHead = 16 << 10;

/// PEM, with no passphrase.
struct TlsFiles {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path client_authority;  // If given, clients need a certificate from it.
};

/// TLS 1.2 or later. Throws Error with `hint`, naming the file at fault.
std::shared_ptr<asio::ssl::context> LoadTlsContext(const TlsFiles& files, const std::string& hint);

/// `Not Found`
std::string_view ReasonPhrase(Status status);

/// The server's side of one HTTP connection, plain or TLS. Use it on the socket's thread, with at
/// most one read and one write under way. I/O throws Refusal if the peer does not speak HTTP, and
/// boost::system::system_error if the connection ends.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// `tls` is null for plain HTTP.
  Connection(asio::ip::tcp::socket socket, asio::ssl::context* tls);
  ~Connection();

  Task<> Handshake();

  /// Reads up to the body of the next request, which these accessors then describe.
  Task<> ReadHead();
  [[nodiscard]] std::string_view method() const;
  [[nodiscard]] std::string_view target() const;
  [[nodiscard]] std::string_view header(std::string_view name) const;  // Empty if absent.
  [[nodiscard]] std::optional<uint64_t> content_length() const;
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> headers() const;
  [[nodiscard]] bool has_body() const;
  [[nodiscard]] bool keeps_alive() const;

  /// Answers "Expect: 100-continue", if the request has it.
  Task<> InviteBody();
  /// Reads some of the body into `into`, which is not empty. Gives 0 only at the body's true end.
  Task<size_t> ReadBody(std::span<char> into);

  Task<> Write(std::string_view first, std::string_view second = {});
  Task<> ReplyOk();
  /// Has no body: the reason is in the status line.
  Task<> Reply(const Refusal& refusal);

  /// Discards input until the connection ends, and does not throw. Closing with input unread would
  /// reset the connection, and the peer could lose our reply.
  Task<> WaitForHangUp();

  /// Closes the connection after `delay`, unless it is due to close sooner.
  void CloseAfter(std::chrono::milliseconds delay);
  void KeepOpen();
  void Close();

 private:
  struct Protocols;  // Keeps Beast and OpenSSL to one translation unit.

  Task<size_t> ReadSome(std::span<char> into);
  /// Advances the parser by one step, reading up to `read_size` bytes at a time if it must.
  Task<> Parse(size_t read_size);

  asio::ip::tcp::socket socket_;
  asio::steady_timer deadline_;
  std::unique_ptr<Protocols> protocols_;
  uint64_t body_left_ = 0;  // Unless the body is chunked.
};

}  // namespace caravan::http
