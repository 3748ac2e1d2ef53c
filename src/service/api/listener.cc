#include "service/api/listener.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <map>
#include <thread>

#include "core/error.h"
#include "core/units.h"
#include "http/connection.h"

namespace caravan::service::api {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using http::Connection;
using http::Task;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kReadThreads = 4;
// Events wait for the disk, and those that wait together share one commit.
constexpr size_t kActionThreads = 32;
// Connections past the limit that are being told so. Any more are just closed.
constexpr size_t kMostTurnedAway = 32;
// How long a client gets to read our last words.
constexpr auto kFarewell = 2s;

tcp::acceptor Listen(asio::io_context& io, const ListenerOptions& options) {
  try {
    const auto found = tcp::resolver(io).resolve(options.host, std::to_string(options.port),
                                                 tcp::resolver::numeric_service);
    return {io, found.begin()->endpoint()};
  } catch (const boost::system::system_error& error) {
    throw Error(fmt::format("cannot listen on {}, port {}: {}", options.host, options.port,
                            error.code().message()),
                "choose another address or port with `listen` under [serve]");
  }
}

std::shared_ptr<asio::ssl::context> LoadTls(const std::string& certificate,
                                            const std::string& key) {
  if (certificate.empty()) return nullptr;
  return http::LoadTlsContext({certificate, key},
                              "the certificate and its key must be PEM, with no passphrase");
}

Request Describe(const Connection& connection, const std::string& peer) {
  const std::string_view target = connection.target();
  const size_t mark = target.find('?');
  return {.peer = peer,
          .method = std::string(connection.method() == "HEAD" ? "GET" : connection.method()),
          .path = std::string(target.substr(0, mark)),
          .query = std::string(mark == std::string_view::npos ? "" : target.substr(mark + 1)),
          .headers = connection.headers()};
}

Task<std::string> ReadBody(Connection& connection, size_t limit) {
  const auto check = [limit](uint64_t size) {
    if (size <= limit) return;
    throw http::Refusal(Status::kBodyTooLarge, "the body is larger than " + Bytes(limit));
  };
  check(connection.content_length().value_or(0));
  co_await connection.InviteBody();
  std::string body;
  std::array<char, 8 << 10> piece{};
  while (const size_t size = co_await connection.ReadBody(piece)) {
    body.append(piece.data(), size);
    check(body.size());
  }
  co_return body;
}

std::string FormatHead(const Response& response, bool keep_alive) {
  std::string head = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n"
      "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\n",
      static_cast<int>(response.status), http::ReasonPhrase(response.status), response.type,
      response.body.size(), keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

Task<Response> Do(Work work, Request request) { co_return work(request); }

}  // namespace

class Listener::Loop {
 public:
  Loop(ListenerOptions options, Screen screen)
      : options_(std::move(options)),
        screen_(std::move(screen)),
        tls_(LoadTls(options_.certificate, options_.key)),
        acceptor_(Listen(io_, options_)),
        address_(acceptor_.local_endpoint()) {
    asio::co_spawn(io_, Accept(), asio::detached);
    thread_ = std::jthread([this] { io_.run(); });
  }

  // The thread runs until the last connection is gone.
  ~Loop() {  // NOLINT(bugprone-exception-escape): with no memory there is no way to stop it.
    asio::post(io_, [this] {
      acceptor_.close();
      for (const auto& [connection, visit] : visits_) {
        if (!visit.is_working) connection->CloseAfter(visit.is_idle() ? 0s : kFarewell);
      }
    });
  }

  [[nodiscard]] std::string url() const {
    const std::string host = address_.address().to_string();
    return fmt::format("{}://{}:{}", options_.certificate.empty() ? "http" : "https",
                       address_.address().is_v6() ? '[' + host + ']' : host, address_.port());
  }

  void ReplaceTls(std::shared_ptr<asio::ssl::context> context) {
    asio::post(io_, [this, tls = std::move(context)] {
      if (tls_ && tls) tls_ = tls;
    });
  }

 private:
  struct Visit {
    Clock::time_point idle_since = Clock::now();  // max() while it has a request.
    bool is_working = false;

    [[nodiscard]] bool is_idle() const { return idle_since != Clock::time_point::max(); }
  };

  Task<> Accept() {
    while (acceptor_.is_open()) {
      tcp::endpoint peer;
      auto [error, socket] =
          co_await acceptor_.async_accept(peer, asio::as_tuple(asio::use_awaitable));
      if (error) {
        // No file descriptors are left, which passes.
        asio::steady_timer pause(io_, 20ms);
        co_await pause.async_wait(asio::use_awaitable);
      } else if (acceptor_.is_open()) {
        Welcome(std::move(socket), peer.address().to_string());
      }
    }
  }

  void Welcome(tcp::socket socket, std::string peer) {
    if (visits_.size() >= options_.most_connections) DropLongestIdle();
    if (visits_.size() >= options_.most_connections + kMostTurnedAway) return;
    const auto connection = std::make_shared<Connection>(std::move(socket), tls_.get());
    visits_.emplace(connection.get(), Visit());
    // It ends when the connection breaks. Until then the connection needs its TLS context.
    asio::co_spawn(io_, Serve(*connection, std::move(peer)),
                   [this, connection, tls = tls_](const std::exception_ptr&) {
                     connection->Close();
                     visits_.erase(connection.get());
                   });
  }

  void DropLongestIdle() {
    const auto longest = std::ranges::min_element(
        visits_, {}, [](const auto& entry) { return entry.second.idle_since; });
    if (!longest->second.is_idle()) return;
    longest->first->Close();
    visits_.erase(longest);
  }

  Task<> Serve(Connection& connection, std::string peer) {
    Allow(connection);
    co_await connection.Handshake();
    while (co_await ServeRequest(connection, peer)) Allow(connection);
  }

  /// Returns whether another may follow.
  Task<bool> ServeRequest(Connection& connection, const std::string& peer) {
    Response response;
    bool is_read = false;
    bool wants_body = true;
    try {
      co_await connection.ReadHead();
      visits_[&connection].idle_since = Clock::time_point::max();
      wants_body = connection.method() != "HEAD";
      if (visits_.size() > options_.most_connections) {
        throw http::Refusal(Status::kUnavailable, "the service has too many requests under way");
      }
      Request request = Describe(connection, peer);
      auto verdict = screen_(request);
      if (Work* const work = std::get_if<Work>(&verdict)) {
        if (connection.has_body()) {
          if (request.method == "GET")
            throw http::Refusal(Status::kBadRequest, "a GET has no body");
          Allow(connection);
          request.body = co_await ReadBody(connection, options_.largest_body);
        }
        is_read = true;
        response = co_await HandOver(connection, std::move(*work), std::move(request));
      } else {
        is_read = !connection.has_body();
        response = std::get<Response>(std::move(verdict));
      }
    } catch (const http::Refusal& refusal) {
      response = ErrorResponse(refusal.status(), refusal.what());
    }

    const bool goes_on = is_read && connection.keeps_alive() && acceptor_.is_open();
    const std::string head = FormatHead(response, goes_on);
    if (!wants_body) response.body.clear();
    Allow(connection);
    co_await connection.Write(head, response.body);
    visits_[&connection].idle_since = Clock::now();
    if (!is_read) {
      connection.CloseAfter(kFarewell);
      co_await connection.WaitForHangUp();
    }
    co_return goes_on&& acceptor_.is_open();
  }

  Task<Response> HandOver(Connection& connection, Work work, Request request) {
    connection.KeepOpen();
    visits_[&connection].is_working = true;
    asio::thread_pool& pool = request.method == "GET" ? reads_ : actions_;
    Response response =
        co_await asio::co_spawn(pool, Do(std::move(work), std::move(request)), asio::use_awaitable);
    visits_[&connection].is_working = false;
    co_return response;
  }

  /// Gives the client its time for the next step.
  void Allow(Connection& connection) {
    connection.KeepOpen();
    connection.CloseAfter(acceptor_.is_open() ? options_.patience : kFarewell);
  }

  const ListenerOptions options_;
  const Screen screen_;
  // Only `thread_` uses these two.
  std::shared_ptr<asio::ssl::context> tls_;
  std::map<Connection*, Visit> visits_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_;
  const tcp::endpoint address_;
  asio::thread_pool reads_{kReadThreads};
  asio::thread_pool actions_{kActionThreads};
  std::jthread thread_;
};

Listener::Listener(const ListenerOptions& options, Screen screen)
    : loop_(std::make_unique<Loop>(options, std::move(screen))) {}

Listener::~Listener() = default;

std::string Listener::url() const { return loop_->url(); }

void Listener::ReplaceCertificate(const std::string& certificate, const std::string& key) {
  loop_->ReplaceTls(LoadTls(certificate, key));
}

}  // namespace caravan::service::api
