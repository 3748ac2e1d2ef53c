#include "warehouse/greenplum/endpoint/endpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <map>
#include <thread>
#include <unordered_map>

#include "warehouse/greenplum/endpoint/protocol.h"

namespace caravan::greenplum {
namespace {

using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

// How long a peer gets to read our last words, after a refusal or the end of its session.
constexpr auto kFarewell = 5s;
// Connections that have not yet named a live path. More than these wait in the kernel's backlog.
constexpr int kMostStrangers = 512;

asio::ip::address ParseAddress(const std::string& text) {
  error_code error;
  auto address = asio::ip::make_address(text, error);
  if (error) {
    throw Error(ErrorKind::kUsage,
                fmt::format("cannot listen on {}: it is not an IP address", Excerpt(text)));
  }
  return address;
}

/// The host as it is written in a URL. It ends up in SQL and in shell commands.
std::string AdvertisedHost(const EndpointOptions& options) {
  if (options.advertise.empty() && ParseAddress(options.listen).is_unspecified()) {
    throw Error(ErrorKind::kUsage, fmt::format("segments cannot dial {}", options.listen),
                "name this machine, as they see it, with --advertise");
  }
  const std::string& host = options.advertise.empty() ? options.listen : options.advertise;
  const auto is_plain = [](char c) {
    return std::isalnum(c, std::locale::classic()) || c == '.' || c == '-' || c == '_' || c == ':';
  };
  error_code not_ipv6;
  asio::ip::make_address_v6(host, not_ipv6);
  if (!std::ranges::all_of(host, is_plain) || (not_ipv6 && host.find(':') != std::string::npos)) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{} is not a host name or an IP address", Excerpt(host)));
  }
  return not_ipv6 ? host : fmt::format("[{}]", host);
}

tcp::acceptor Listen(asio::io_context& io, const EndpointOptions& options) {
  const asio::ip::address address = ParseAddress(options.listen);
  const uint16_t last_port = std::max(options.first_port, options.last_port);
  for (uint16_t port = options.first_port;; ++port) {
    try {
      return {io, tcp::endpoint(address, port)};
    } catch (const boost::system::system_error& error) {
      if (error.code() == asio::error::address_in_use && port < last_port) continue;
      const std::string ports = last_port > options.first_port
                                    ? fmt::format("ports {} to {}", options.first_port, last_port)
                                    : fmt::format("port {}", port);
      throw Error(
          fmt::format("cannot listen on {}, {}: {}", options.listen, ports, error.code().message()),
          "choose another address or port with --listen");
    }
  }
}

std::shared_ptr<asio::ssl::context> LoadMutualTls(const std::filesystem::path& folder) {
  return http::LoadTlsContext(
      {folder / "server.crt", folder / "server.key", folder / "root.crt"},
      "the folder needs server.crt, server.key and root.crt: PEM, with no passphrase");
}

/// Without TLS, knowing the path is all that sets a segment apart from anyone else.
std::string RandomPath() {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("cannot get random bytes");
  return fmt::format("/{:02x}", fmt::join(bytes, ""));
}

}  // namespace

class Endpoint::Server {
 public:
  explicit Server(const EndpointOptions& options)
      : greeting_timeout_(options.greeting_timeout),
        tls_(options.tls_folder.empty() ? nullptr : LoadMutualTls(options.tls_folder)),
        acceptor_(Listen(io_, options)),
        port_(acceptor_.local_endpoint().port()) {
    asio::co_spawn(io_, Accept(), asio::detached);
    thread_ = std::jthread([this] { io_.run(); });
  }

  // Every session has failed by now, so cutting what is left of their connections is right.
  ~Server() { io_.stop(); }

  [[nodiscard]] uint16_t port() const { return port_; }
  [[nodiscard]] bool uses_tls() const { return tls_ != nullptr; }

  std::string Add(const std::shared_ptr<Session>& session) {
    session->OnEnd([this] { asio::post(io_, [this] { DismissEndedSessions(); }); });
    std::string path = RandomPath();
    const std::scoped_lock lock(sessions_mutex_);
    sessions_.emplace(path, session);
    return path;
  }

  void Remove(const std::string& path) {
    const std::scoped_lock lock(sessions_mutex_);
    sessions_.erase(path);
  }

 private:
  std::shared_ptr<Session> Find(std::string_view path) {
    const std::scoped_lock lock(sessions_mutex_);
    const auto found = sessions_.find(std::string(path));
    if (found == sessions_.end()) throw Refusal(HttpStatus::kNotFound, "no such path");
    return found->second;
  }

  Task<> Accept() {
    const auto is_stranger = [](const auto& entry) { return entry.second == nullptr; };
    while (true) {
      if (std::ranges::count_if(connections_, is_stranger) < kMostStrangers) {
        auto [error, socket] = co_await acceptor_.async_accept(asio::as_tuple(asio::use_awaitable));
        if (!error) {
          Welcome(std::make_shared<Connection>(std::move(socket), tls_.get()));
          continue;
        }
      }
      // Too many strangers, or no file descriptors left. Both pass.
      asio::steady_timer pause(io_, 20ms);
      co_await pause.async_wait(asio::use_awaitable);
    }
  }

  void Welcome(const std::shared_ptr<Connection>& connection) {
    connections_.emplace(connection.get(), nullptr);
    connection->CloseAfter(greeting_timeout_);
    // It ends when the connection breaks. Whether that loses rows is for the session to say.
    asio::co_spawn(io_, Serve(connection), [this, connection](const std::exception_ptr&) {
      connections_.erase(connection.get());
    });
  }

  Task<> Serve(std::shared_ptr<Connection> connection) {
    co_await connection->Handshake();
    std::shared_ptr<Session>& session = connections_.at(connection.get());
    std::optional<Refusal> refusal;
    try {
      while (true) {
        co_await connection->ReadHead();
        const std::string_view target = connection->target();
        const std::string_view path = target.substr(0, target.find('/', 1));
        session = Find(path);
        connection->KeepOpen();
        co_await ServeRequest(connection, session, target.substr(path.size()));
      }
    } catch (const Refusal& caught) {
      refusal = caught;
    } catch (const std::bad_alloc&) {
      // A mere cut would make the segment try again for minutes.
      refusal.emplace(HttpStatus::kFailed, "out of memory");
    }
    connection->CloseAfter(kFarewell);
    co_await connection->Reply(*refusal);
    co_await connection->WaitForHangUp();
  }

  void DismissEndedSessions() {
    for (const auto& [connection, session] : connections_) {
      if (session && session->has_ended()) connection->CloseAfter(kFarewell);
    }
  }

  const std::chrono::milliseconds greeting_timeout_;
  const std::shared_ptr<asio::ssl::context> tls_;
  std::mutex sessions_mutex_;
  std::unordered_map<std::string, std::shared_ptr<Session>> sessions_;  // By path.
  // Each with the session of its latest request. Only `thread_` uses it.
  std::map<Connection*, std::shared_ptr<Session>> connections_;
  asio::io_context io_{1};  // Owns the coroutines, which use what is above.
  tcp::acceptor acceptor_;
  const uint16_t port_;
  std::jthread thread_;
};

Endpoint::Endpoint(const EndpointOptions& options) {
  const std::string host = AdvertisedHost(options);
  server_ = std::make_unique<Server>(options);
  authority_ = fmt::format("{}:{}", host, port());
}

Endpoint::~Endpoint() = default;

uint16_t Endpoint::port() const { return server_->port(); }

bool Endpoint::uses_tls() const { return server_->uses_tls(); }

std::string Endpoint::Add(const std::shared_ptr<Session>& session) { return server_->Add(session); }

void Endpoint::Remove(const std::string& path) { server_->Remove(path); }

}  // namespace caravan::greenplum
