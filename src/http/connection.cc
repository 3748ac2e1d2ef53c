#include "http/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/asio/ssl.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "core/error.h"

namespace caravan::http {
namespace {

namespace beast = boost::beast::http;
using boost::system::error_code;

constexpr size_t kHeadReadSize = 2 << 10;
constexpr size_t kChunkReadSize = 128 << 10;
constexpr auto kNever = asio::steady_timer::time_point::max();

}  // namespace

std::shared_ptr<asio::ssl::context> LoadTlsContext(const TlsFiles& files, const std::string& hint) {
  using asio::ssl::context;
  auto tls = std::make_shared<context>(context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  // Clients keep their connections, and have no use for resuming a session.
  SSL_CTX_set_num_tickets(tls->native_handle(), 0);
  // Otherwise OpenSSL asks for a passphrase on the terminal.
  tls->set_password_callback([](size_t, context::password_purpose) { return std::string(); });

  const auto load = [&](const std::string& file, auto use) {
    try {
      use(file);
    } catch (const boost::system::system_error& error) {
      throw Error(fmt::format("cannot use {}: {}", file, error.code().message()), hint);
    }
  };
  // The key goes second, so that it is checked against the certificate.
  load(files.certificate, [&](const auto& file) { tls->use_certificate_chain_file(file); });
  load(files.key, [&](const auto& file) { tls->use_private_key_file(file, context::pem); });
  if (!files.client_authority.empty()) {
    load(files.client_authority, [&](const auto& file) { tls->load_verify_file(file); });
    tls->set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
  }
  return tls;
}

std::string_view ReasonPhrase(Status status) {
  return beast::obsolete_reason(static_cast<beast::status>(status));
}

struct Connection::Protocols {
  std::optional<asio::ssl::stream<asio::ip::tcp::socket&>> tls;
  boost::beast::flat_buffer input;  // Read, but not yet parsed.
  std::optional<beast::request_parser<beast::buffer_body>> parser;
};

Connection::Connection(asio::ip::tcp::socket socket, asio::ssl::context* tls)
    : socket_(std::move(socket)),
      deadline_(socket_.get_executor(), kNever),
      protocols_(std::make_unique<Protocols>()) {
  if (tls != nullptr) protocols_->tls.emplace(socket_, *tls);
}

Connection::~Connection() = default;

Task<> Connection::Handshake() {
  socket_.set_option(asio::ip::tcp::no_delay(true));
  socket_.set_option(asio::socket_base::keep_alive(true));
  if (auto& tls = protocols_->tls) {
    co_await tls->async_handshake(asio::ssl::stream_base::server, asio::use_awaitable);
  }
}

Task<> Connection::ReadHead() {
  auto& parser = protocols_->parser.emplace();
  parser.header_limit(kLongestHead);
  parser.body_limit(boost::none);
  while (!parser.is_header_done()) co_await Parse(kHeadReadSize);
  body_left_ = parser.content_length().value_or(0);
}

std::string_view Connection::method() const { return protocols_->parser->get().method_string(); }

std::string_view Connection::target() const { return protocols_->parser->get().target(); }

std::string_view Connection::header(std::string_view name) const {
  return protocols_->parser->get()[name];
}

std::optional<uint64_t> Connection::content_length() const {
  const auto length = protocols_->parser->content_length();
  return length ? std::optional(*length) : std::nullopt;
}

std::vector<std::pair<std::string, std::string>> Connection::headers() const {
  std::vector<std::pair<std::string, std::string>> all;
  for (const auto& field : protocols_->parser->get()) {
    all.emplace_back(field.name_string(), field.value());
  }
  return all;
}

bool Connection::has_body() const { return !protocols_->parser->is_done(); }

bool Connection::keeps_alive() const { return protocols_->parser->keep_alive(); }

Task<> Connection::InviteBody() {
  if (boost::beast::iequals(header("Expect"), "100-continue")) {
    co_await Write("HTTP/1.1 100 Continue\r\n\r\n");
  }
}

Task<size_t> Connection::ReadBody(std::span<char> into) {
  auto& parser = *protocols_->parser;
  if (parser.chunked()) {
    auto& body = parser.get().body();
    body.data = into.data();
    body.size = into.size();
    while (body.size == into.size() && !parser.is_done()) co_await Parse(kChunkReadSize);
    co_return into.size() - body.size;
  }

  // A body of known length needs no parser, and so no copy.
  if (body_left_ == 0) co_return 0;
  into = into.first(std::min<uint64_t>(into.size(), body_left_));
  auto& input = protocols_->input;
  size_t size = asio::buffer_copy(asio::buffer(into.data(), into.size()), input.data());
  input.consume(size);
  if (size == 0) size = co_await ReadSome(into);
  body_left_ -= size;
  co_return size;
}

Task<> Connection::Write(std::string_view first, std::string_view second) {
  const std::array buffers = {asio::buffer(first), asio::buffer(second)};
  // By default Asio writes 64 KiB at a time.
  const auto all_at_once = [](const error_code& error, size_t) { return error ? 0 : SIZE_MAX; };
  if (auto& tls = protocols_->tls) {
    co_await asio::async_write(*tls, buffers, all_at_once, asio::use_awaitable);
  } else {
    co_await asio::async_write(socket_, buffers, all_at_once, asio::use_awaitable);
  }
}

Task<> Connection::ReplyOk() { return Write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"); }

Task<> Connection::Reply(const Refusal& refusal) {
  constexpr size_t kLongestReason = 500;
  std::string reason(std::string_view(refusal.what()).substr(0, kLongestReason));
  std::ranges::replace_if(reason, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  const std::string line =
      fmt::format("HTTP/1.1 {} {}\r\n", static_cast<int>(refusal.status()), reason);
  co_await Write(line, "Content-Length: 0\r\nConnection: close\r\n\r\n");
}

Task<> Connection::WaitForHangUp() {
  std::array<char, 4096> discarded{};
  try {
    while (true) co_await ReadSome(discarded);
  } catch (const boost::system::system_error&) {
    Close();
  }
}

void Connection::CloseAfter(std::chrono::milliseconds delay) {
  const auto when = asio::steady_timer::clock_type::now() + delay;
  if (when >= deadline_.expiry()) return;
  deadline_.expires_at(when);
  deadline_.async_wait([weak = weak_from_this(), when](const error_code&) {
    const auto self = weak.lock();
    if (self && self->deadline_.expiry() == when) self->Close();
  });
}

void Connection::KeepOpen() { deadline_.expires_at(kNever); }

void Connection::Close() {
  error_code ignored;
  socket_.close(ignored);  // NOLINT(bugprone-unused-return-value): it is `ignored` again.
}

Task<size_t> Connection::ReadSome(std::span<char> into) {
  const auto buffer = asio::buffer(into.data(), into.size());
  if (auto& tls = protocols_->tls) return tls->async_read_some(buffer, asio::use_awaitable);
  return socket_.async_read_some(buffer, asio::use_awaitable);
}

Task<> Connection::Parse(size_t read_size) {
  auto& input = protocols_->input;
  while (true) {
    error_code error = beast::error::need_more;
    if (input.size() > 0) input.consume(protocols_->parser->put(input.data(), error));
    if (!error || error == beast::error::need_buffer) co_return;
    if (error == beast::error::header_limit ||
        (error == beast::error::need_more && input.size() > kLongestHead)) {
      throw Refusal(Status::kHeaderTooLarge, "the headers are too long");
    }
    if (error != beast::error::need_more) throw Refusal(Status::kBadRequest, error.message());
    const asio::mutable_buffer room = input.prepare(read_size);
    input.commit(co_await ReadSome({static_cast<char*>(room.data()), room.size()}));
  }
}

}  // namespace caravan::http
