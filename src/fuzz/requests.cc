// An input is all that a client sends on one connection, which here is a pair of local sockets.

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/connect_pair.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/write.hpp>

#include "core/error.h"
#include "core/names.h"
#include "fuzz/target.h"
#include "service/api/gate.h"
#include "service/api/parameters.h"
#include "warehouse/greenplum/endpoint/drain_session.h"
#include "warehouse/greenplum/endpoint/feed_session.h"
#include "warehouse/greenplum/endpoint/protocol.h"

namespace caravan::fuzz {
namespace {

namespace api = service::api;
namespace asio = boost::asio;
using Serve = std::function<http::Task<>(std::shared_ptr<http::Connection>)>;

http::Task<> ServeAll(std::shared_ptr<http::Connection> connection, Serve serve) {
  try {
    while (true) {
      co_await connection->ReadHead();
      co_await serve(connection);
    }
  } catch (const http::Refusal& refusal) {
    throw Error(refusal.what());
  } catch (const boost::system::system_error&) {  // NOLINT(bugprone-empty-catch): it has ended.
  }
}

void Converse(std::string_view input, const Serve& serve) {
  asio::io_context io(1);
  asio::local::stream_protocol::socket client(io);
  asio::local::stream_protocol::socket server(io);
  asio::local::connect_pair(client, server);
  asio::write(client, asio::buffer(input));
  client.shutdown(asio::socket_base::shutdown_send);
  const auto connection = std::make_shared<http::Connection>(
      asio::ip::tcp::socket(io, asio::ip::tcp::v4(), server.release()), nullptr);
  std::optional<std::exception_ptr> outcome;
  asio::co_spawn(io, ServeAll(connection, serve),
                 [&](const std::exception_ptr& error) { outcome = error; });
  io.run();
  Require(outcome.has_value(), "a connection is served to its end");
  if (*outcome) std::rethrow_exception(*outcome);
}

void ParseGpfdist(std::string_view input) {
  constexpr size_t kNoLimit = SIZE_MAX / 2;
  const auto feed = std::make_shared<greenplum::FeedSession>(kNoLimit);
  const auto drain = std::make_shared<greenplum::DrainSession>(kNoLimit);
  feed->OnEnd([] {});
  drain->OnEnd([] {});
  feed->Send(0, "a row\n");
  feed->Finish();
  Converse(input, [&](const std::shared_ptr<http::Connection>& request) {
    // Who knows a session's secret path may reserve room for one row, of up to 1 GiB.
    if (request->content_length() > greenplum::kDefaultBudget) throw Error("it is too large here");
    const std::string_view target = request->target();
    const std::string_view path = target.substr(0, target.find('/', 1));
    std::shared_ptr<greenplum::Session> session = drain;
    if (path == "/feed") session = feed;
    return greenplum::ServeRequest(request, session, target.substr(path.size()));
  });
  drain->Close();
  while (const auto block = drain->Receive()) {
    Require(block->rows().ends_with('\n'), "only whole rows are received");
  }
}

http::Task<> ServeApi(std::shared_ptr<http::Connection> connection) {
  const api::Request request{.method = std::string(connection->method()),
                             .headers = connection->headers()};
  const service::Endpoint endpoint{.tokens = {{"ops", "secret"}}, .hosts = {"caravan.example"}};
  api::CheckSite(request, endpoint);
  api::Identify(request, endpoint);
  std::string body;
  std::array<char, 16> piece{};
  while (const size_t size = co_await connection->ReadBody(piece)) body.append(piece.data(), size);

  std::string_view query = connection->target();
  api::PercentDecode(TakeUntil(query, "?"));
  const api::Parameters::Names names = {"text", "texts", "number", "flag", "object"};
  const auto given = request.method == "GET" ? api::Parameters::FromQuery(query, names)
                                             : api::Parameters::FromBody(body, names);
  const auto inner = given.Object("object", names).value_or(given);
  std::ignore = std::tuple(given.Text("text"), given.Texts("texts"), given.Integer("number", 0),
                           given.Flag("flag"), inner.TextOrInteger("number"));
}

std::string Post(int sequence, const std::string& rows, const std::string& headers = "") {
  return "POST /drain HTTP/1.1\r\nX-GP-XID: 1-2\r\nX-GP-SEGMENT-ID: 0\r\nX-GP-SEQ: " +
         std::to_string(sequence) + "\r\nContent-Length: " + std::to_string(rows.size()) + "\r\n" +
         headers + "\r\n" + rows;
}

}  // namespace

Target Gpfdist() {
  return {"gpfdist",
          ParseGpfdist,
          {Post(1, "") + Post(2, "1\ta\n2\tb\n", "Expect: 100-continue\r\n") +
               Post(2, "", "X-GP-DONE: 1\r\n"),
           "PUT /drain/3 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
           "3\r\n1\ta\r\n5;x=y\r\n\n2\tb\n\r\n0\r\n\r\n",
           "GET /feed HTTP/1.1\r\nX-GP-PROTO: 1\r\nX-GP-SEGMENT-ID: 1\r\nX-GP-SN: 0\r\n\r\n",
           "GET /feed/0 HTTP/1.0\r\n\r\n"}};
}

Target ApiRequests() {
  const std::string token = "Authorization: Bearer secret\r\n";
  const std::string body =
      R"({"text":"\u00e9","texts":["a","b"],"flag":false,"object":{"number":-5,"text":null}})";
  return {"api_requests",
          [](std::string_view input) { Converse(input, ServeApi); },
          {"GET /a%20b?text=x+%C3%A9&number=10&flag=true HTTP/1.1\r\nHost: [::1]:80\r\n" + token +
               "\r\n",
           "POST / HTTP/1.1\r\nHost: localhost\r\nOrigin: https://caravan.example\r\n" + token +
               "Content-Type: application/json\r\nContent-Length: " + std::to_string(body.size()) +
               "\r\n\r\n" + body,
           "PUT / HTTP/1.1\r\nHost: 127.0.0.1\r\nTransfer-Encoding: chunked\r\n" + token +
               "\r\nc\r\n{\"number\":1}\r\n0\r\n\r\n"}};
}

}  // namespace caravan::fuzz
