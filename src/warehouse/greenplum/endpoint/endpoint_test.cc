#include <arrow/util/io_util.h>
#include <openssl/pem.h>

#include "warehouse/greenplum/endpoint/testing.h"

namespace caravan::greenplum {
namespace {

using testing::FieldsAre;
using testing::MatchesRegex;
using testing::StartsWith;

TEST(Endpoint, GivesEachTransferARandomPathAtTheAdvertisedHost) {
  Endpoint endpoint({.listen = "127.0.0.1", .advertise = "etl-1.test"});
  const Feed feed(endpoint);
  const Drain drain(endpoint);
  const std::string authority = fmt::format("etl-1.test:{}", endpoint.port());
  EXPECT_THAT(feed.location(), MatchesRegex("gpfdist://" + authority + "/[0-9a-f]{32}"));
  EXPECT_NE(feed.location(), drain.location());
  EXPECT_EQ(drain.program_url(), "http://" + authority + PathOf(drain) + "/");
  EXPECT_THAT(Endpoint({.listen = "127.0.0.1", .advertise = "::1"}).authority(),
              StartsWith("[::1]:"));
}

TEST(Endpoint, RefusesAddressesThatCannotWork) {
  const std::pair<EndpointOptions, std::string> cases[] = {
      {{.listen = "etl"}, "is not an IP address"},
      {{.listen = "0.0.0.0"}, "segments cannot dial 0.0.0.0"},
      {{.listen = "127.0.0.1", .advertise = "etl's host"}, "is not a host name"},
      {{.listen = "127.0.0.1", .advertise = "etl:8080"}, "is not a host name"},
  };
  for (const auto& [options, message] : cases) {
    EXPECT_THAT([&] { const Endpoint endpoint(options); }, FailsWith(message));
  }
}

TEST(Endpoint, TakesTheFirstFreePortOfARange) {
  const Endpoint taken(Loopback());
  EndpointOptions options = {.listen = "127.0.0.1", .first_port = taken.port()};
  EXPECT_THAT([&] { const Endpoint endpoint(options); }, FailsWith("already in use"));
  options.last_port = UINT16_MAX;
  EXPECT_GT(Endpoint(options).port(), taken.port());
}

TEST(Endpoint, AnswersOnlyUnderLivePaths) {
  Endpoint endpoint(Loopback());
  const Feed feed(endpoint);
  const std::string gone = PathOf(Feed(endpoint));
  for (const std::string& path :
       {gone, std::string("/"), "/0" + PathOf(feed), PathOf(feed) + "0"}) {
    FakeSegment segment(endpoint, feed, 0);
    segment.path = path;
    EXPECT_THAT(segment.Get(), StartsWith("404")) << path;
  }
}

TEST(Endpoint, RefusesLongHeadersAndWhatIsNotHttp) {
  Endpoint endpoint(Loopback());
  const Feed feed(endpoint);
  FakeSegment wordy(endpoint, feed, 0);
  wordy.xid = std::string(100'000, '1');
  EXPECT_THAT(wordy.Get(), StartsWith("431"));
  FakeSegment garbled(endpoint, feed, 0);
  garbled.Write("1\t2\n3\t4\r\n\r\n");
  EXPECT_THAT(garbled.ReadStatus(), StartsWith("400"));
}

TEST(Endpoint, DropsSilentStrangersButNotSilentSegments) {
  Endpoint endpoint({.listen = "127.0.0.1", .greeting_timeout = std::chrono::seconds(1)});
  Feed feed(endpoint);
  FakeSegment reader(endpoint, feed, 0);
  ASSERT_EQ(reader.Get(), "200 OK");
  FakeSegment stranger(endpoint, feed, 1);
  stranger.Write("GET /");
  EXPECT_EQ(stranger.ReadStatus(), "");
  EXPECT_EQ(stranger.Get(), "");
  feed.Finish();
  EXPECT_EQ(reader.ReadAll().ending, "end");
}

TEST(Endpoint, CutsItsConnectionsWhenDestroyed) {
  std::optional<Endpoint> endpoint(Loopback());
  std::optional<Feed> feed(std::in_place, *endpoint);
  FakeSegment reader(*endpoint, *feed, 0);
  ASSERT_EQ(reader.Get(), "200 OK");
  feed->Send(0, Row(0, 50 << 20));
  feed->Finish();
  feed.reset();
  endpoint.reset();
  EXPECT_NE(reader.ReadAll().ending, "end");
}

/// A key with a certificate that is its own authority.
class Identity {
 public:
  explicit Identity(const std::string& name) {
    X509_NAME* subject = X509_get_subject_name(certificate_.get());
    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
    X509_set_issuer_name(certificate_.get(), subject);
    X509_gmtime_adj(X509_getm_notBefore(certificate_.get()), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate_.get()), 3600);
    X509_set_pubkey(certificate_.get(), key_.get());
    X509_sign(certificate_.get(), key_.get(), EVP_sha256());
  }

  void SaveCertificate(const std::filesystem::path& file) const {
    PEM_write_bio_X509(Create(file).get(), certificate_.get());
  }

  void SaveKey(const std::filesystem::path& file) const {
    PEM_write_bio_PrivateKey(Create(file).get(), key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  }

  void PresentIn(SSL_CTX* client) const {
    SSL_CTX_use_cert_and_key(client, certificate_.get(), key_.get(), nullptr, 1);
  }

 private:
  static std::shared_ptr<BIO> Create(const std::filesystem::path& file) {
    return {BIO_new_file(file.c_str(), "w"), BIO_free};
  }

  std::shared_ptr<EVP_PKEY> key_{EVP_EC_gen("P-256"), EVP_PKEY_free};
  std::shared_ptr<X509> certificate_{X509_new(), X509_free};
};

class TlsTest : public testing::Test {
 public:
  TlsTest() {
    const Identity server("server");
    server.SaveCertificate(options.tls_folder / "server.crt");
    server.SaveKey(options.tls_folder / "server.key");
    trusted.SaveCertificate(options.tls_folder / "root.crt");
  }

  std::unique_ptr<arrow::internal::TemporaryDir> folder =
      Unwrap(arrow::internal::TemporaryDir::Make("gpfdists-"));
  EndpointOptions options = {.listen = "127.0.0.1", .tls_folder = folder->path().ToString()};
  Identity trusted{"segment"};
  std::shared_ptr<SSL_CTX> client{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
};

TEST_F(TlsTest, MovesRowsBothWaysForATrustedClient) {
  trusted.PresentIn(client.get());
  Endpoint endpoint(options);
  const std::string row = Row(1, 3 << 20);

  Feed feed(endpoint);
  EXPECT_THAT(feed.location(), StartsWith("gpfdists://"));
  feed.Send(0, row);
  feed.Finish();
  FakeSegment reader(endpoint, feed, 0, client.get());
  ASSERT_EQ(reader.Get(), "200 OK");
  EXPECT_THAT(reader.ReadAll(), FieldsAre(row, "end"));

  Drain drain(endpoint);
  EXPECT_THAT(drain.program_url(), StartsWith("https://"));
  FakeSegment writer(endpoint, drain, 0, client.get());
  ASSERT_EQ(writer.Post(1), "200 OK");
  ASSERT_EQ(writer.Post(2, row), "200 OK");
  EXPECT_TRUE(drain.Receive()->rows() == row);
}

TEST_F(TlsTest, ServesNobodyWithoutATrustedCertificate) {
  Endpoint endpoint(options);
  const Feed feed(endpoint);
  EXPECT_EQ(FakeSegment(endpoint, feed, 0).Get(), "") << "plain HTTP";
  EXPECT_EQ(FakeSegment(endpoint, feed, 0, client.get()).Get(), "") << "no certificate";
  Identity("segment").PresentIn(client.get());
  EXPECT_EQ(FakeSegment(endpoint, feed, 0, client.get()).Get(), "") << "another authority";
  EXPECT_THAT(feed.stats().segments, testing::IsEmpty());
}

TEST_F(TlsTest, NamesTheFileThatIsMissingOrWrong) {
  const auto start = [&] { const Endpoint endpoint(options); };
  std::filesystem::remove(options.tls_folder / "root.crt");
  EXPECT_THAT(start, FailsWith("root.crt: "));
  trusted.SaveKey(options.tls_folder / "server.key");
  EXPECT_THAT(start, FailsWith("server.key: "));
}

}  // namespace
}  // namespace caravan::greenplum
