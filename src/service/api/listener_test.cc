#include "service/api/listener.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <list>
#include <semaphore>
#include <thread>

namespace caravan::service::api {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

class Peer {
 public:
  explicit Peer(const Listener& listener) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const std::string url = listener.url();
    const auto port = static_cast<uint16_t>(std::stoi(url.substr(url.rfind(':') + 1)));
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  Peer(const Peer&) = delete;
  ~Peer() { close(socket_); }

  void Send(std::string_view bytes) const {
    EXPECT_EQ(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  /// Until it has `end`, or else until the connection closes.
  [[nodiscard]] std::string Read(std::string_view end = "\n.\n") const {
    std::string text;
    for (char c = 0; !text.ends_with(end) && recv(socket_, &c, 1, 0) == 1;) text += c;
    return text;
  }

 private:
  int socket_;
};

/// Echoes the path and the body. Refuses /refused unread, and holds /held until it is released.
class ListenerTest : public testing::Test {
 protected:
  Listener& Start(ListenerOptions options = {}) {
    options.host = "127.0.0.1";
    const Work echo = [this](const Request& request) {
      if (request.path == "/held") {
        held_.release();
        released_.acquire();
      }
      return Response{.body = request.path + " " + request.body + "\n.\n"};
    };
    return listener_.emplace(options, [echo](const Request& head) -> std::variant<Response, Work> {
      if (head.path == "/refused") return Response{Status::kForbidden, "\n.\n"};
      return echo;
    });
  }

  std::counting_semaphore<> held_{0};
  std::counting_semaphore<> released_{0};
  std::optional<Listener> listener_;
};

TEST_F(ListenerTest, AnswersRequestsInTurnOnOneConnection) {
  const Peer peer(Start());
  peer.Send(
      "POST /a HTTP/1.1\r\nContent-Length: 3\r\n\r\none"
      "GET /refused HTTP/1.1\r\n\r\n"
      "HEAD /b HTTP/1.1\r\n\r\n"
      "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nt\r\n2\r\nwo\r\n0\r\n\r\n"
      "GET /d HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(peer.Read(), EndsWith("\r\n\r\n/a one\n.\n"));
  EXPECT_THAT(peer.Read(), StartsWith("HTTP/1.1 403 Forbidden"));
  EXPECT_THAT(peer.Read("\r\n\r\n"), HasSubstr("Content-Length: 6\r\n"));
  EXPECT_THAT(peer.Read(), testing::AllOf(StartsWith("HTTP/1.1 200"), EndsWith("/c two\n.\n")));
  EXPECT_THAT(peer.Read(), EndsWith("/d \n.\n"));
  EXPECT_EQ(peer.Read(), "");
}

TEST_F(ListenerTest, RefusesAndClosesWithTheBodyUnread) {
  const Listener& listener = Start({.largest_body = 4});
  const std::pair<std::string, std::string> cases[] = {
      {"POST /refused HTTP/1.1\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n", "403"},
      {"POST /a HTTP/1.1\r\nContent-Length: 5\r\n\r\n", "413"},
      {"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n12345\r\n", "413"},
      {"GET /a HTTP/1.1\r\nContent-Length: 1\r\n\r\n", "400"},
      {"GET /a HTTP/1.1\r\nX: " + std::string(17 << 10, 'x'), "431"},
      {"Good morning\r\n\r\n", "400"},
  };
  for (const auto& [request, status] : cases) {
    const Peer peer(listener);
    peer.Send(request);
    const std::string head = peer.Read("\r\n\r\n");
    EXPECT_THAT(head, StartsWith("HTTP/1.1 " + status)) << request.substr(0, 60);
    EXPECT_THAT(head, HasSubstr("Connection: close"));
  }
}

TEST_F(ListenerTest, InvitesABodyThatWaitsToBeAsked) {
  const Peer peer(Start());
  peer.Send("POST /a HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n");
  EXPECT_THAT(peer.Read("\r\n\r\n"), StartsWith("HTTP/1.1 100"));
  peer.Send("hi");
  EXPECT_THAT(peer.Read(), EndsWith("/a hi\n.\n"));
}

TEST_F(ListenerTest, ClosesOnAClientThatStalls) {
  const Listener& listener = Start({.patience = 50ms});
  for (const char* start :
       {"G", "GET /a HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\n"}) {
    const Peer peer(listener);
    peer.Send(start);
    EXPECT_EQ(peer.Read(), "") << start;
  }
}

TEST_F(ListenerTest, MakesRoomByDroppingTheLongestIdle) {
  const Listener& listener = Start({.most_connections = 2});
  const Peer oldest(listener);
  const Peer older(listener);
  const Peer newest(listener);
  EXPECT_EQ(oldest.Read(), "");
  for (const Peer* peer : {&newest, &older}) {
    peer->Send("GET /a HTTP/1.1\r\n\r\n");
    EXPECT_THAT(peer->Read(), StartsWith("HTTP/1.1 200"));
  }
}

TEST_F(ListenerTest, TurnsAwayAConnectionWhenNoneIsIdle) {
  const Listener& listener = Start({.most_connections = 1});
  const Peer busy(listener);
  busy.Send("POST /held HTTP/1.1\r\n\r\n");
  held_.acquire();
  const Peer extra(listener);
  extra.Send("GET /a HTTP/1.1\r\n\r\n");
  EXPECT_THAT(extra.Read("\r\n"), StartsWith("HTTP/1.1 503"));
  released_.release();
  EXPECT_THAT(busy.Read(), StartsWith("HTTP/1.1 200"));
}

TEST_F(ListenerTest, SlowReadsHoldUpNoAction) {
  constexpr int kReaders = 8;
  const Listener& listener = Start();
  std::list<Peer> readers;
  for (int i = 0; i < kReaders; ++i)
    readers.emplace_back(listener).Send("GET /held HTTP/1.1\r\n\r\n");
  held_.acquire();
  const Peer writer(listener);
  writer.Send("POST /a HTTP/1.1\r\n\r\n");
  EXPECT_THAT(writer.Read(), StartsWith("HTTP/1.1 200"));
  released_.release(kReaders);
}

TEST_F(ListenerTest, AnswersWhatIsUnderWayBeforeItStops) {
  const Peer idle(Start());
  const Peer busy(*listener_);
  busy.Send("POST /held HTTP/1.1\r\n\r\n");
  held_.acquire();
  const std::jthread stopper([this] { listener_.reset(); });
  EXPECT_EQ(idle.Read(), "");
  released_.release();
  EXPECT_THAT(busy.Read(), testing::AllOf(StartsWith("HTTP/1.1 200"), HasSubstr(": close")));
}

}  // namespace
}  // namespace caravan::service::api
