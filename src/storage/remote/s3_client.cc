#include "storage/remote/s3_client.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/EndpointResolver.h>
#include <aws/core/http/curl/CurlHttpClient.h>
#include <aws/core/http/standard/StandardHttpRequest.h>
#include <fmt/format.h>

#include <charconv>

#include "core/names.h"

namespace caravan::storage {
namespace {

namespace http = Aws::Http;

thread_local Attempt* current_attempt = nullptr;

class GovernedHttpClient final : public http::CurlHttpClient {
 public:
  using CurlHttpClient::CurlHttpClient;

 protected:
  void OverrideOptionsOnConnectionHandle(CURL* curl) const override {
    if (current_attempt != nullptr) current_attempt->Govern(curl);
  }
};

class HttpFactory final : public http::HttpClientFactory {
 public:
  static constexpr const char* kOurs = "caravan";

  [[nodiscard]] std::shared_ptr<http::HttpClient> CreateHttpClient(
      const Aws::Client::ClientConfiguration& settings) const override {
    // Those that fetch credentials keep their own short deadlines.
    if (settings.appId != kOurs) return std::make_shared<http::CurlHttpClient>(settings);
    return std::make_shared<GovernedHttpClient>(settings);
  }

  [[nodiscard]] std::shared_ptr<http::HttpRequest> CreateHttpRequest(
      const Aws::String& uri, http::HttpMethod method,
      const Aws::IOStreamFactory& streams) const override {
    return CreateHttpRequest(http::URI(uri), method, streams);
  }

  [[nodiscard]] std::shared_ptr<http::HttpRequest> CreateHttpRequest(
      const http::URI& uri, http::HttpMethod method,
      const Aws::IOStreamFactory& streams) const override {
    auto request = std::make_shared<http::Standard::StandardHttpRequest>(uri, method);
    request->SetResponseStreamFactory(streams);
    return request;
  }

  void InitStaticState() override { http::CurlHttpClient::InitGlobalState(); }
};

/// One thread at a time, since the thread sanitizer sees a profile's keys read during their reload.
class Credentials final : public Aws::Auth::DefaultAWSCredentialsProviderChain {
 public:
  Aws::Auth::AWSCredentials GetAWSCredentials() override {
    const std::scoped_lock lock(mutex_);
    return DefaultAWSCredentialsProviderChain::GetAWSCredentials();
  }

 private:
  std::mutex mutex_;
};

void StartSdk() {
  Aws::SDKOptions options;
  options.httpOptions.httpClientFactory_create_fn = [] { return std::make_shared<HttpFactory>(); };
  options.httpOptions.compliantRfc3986Encoding = true;
  options.httpOptions.preservePathSeparators = true;
  options.ioOptions.clientBootstrap_create_fn = [] {
    // By default it has a thread for every other core, and only some credentials use it at all.
    Aws::Crt::Io::EventLoopGroup loop(1);
    Aws::Crt::Io::DefaultHostResolver resolver(loop, /*maxHosts=*/8, /*maxTTL=*/30);
    // Never destroyed, which would start a thread while the process is ending.
    static auto* const kept = new Aws::Crt::Io::ClientBootstrap(loop, resolver);
    return std::shared_ptr<Aws::Crt::Io::ClientBootstrap>(kept, [](auto*) {});
  };
  Aws::InitAPI(options);
}

std::string FirstOf(const char* variable, const std::string& otherwise) {
  const std::string value = EnvironmentVariable(variable);
  return value.empty() ? otherwise : value;
}

/// The SDK passes on libcurl's code only as text.
int CurlCode(std::string_view message) {
  constexpr std::string_view kPrefix = "curlCode: ";
  int code = 0;
  if (!message.starts_with(kPrefix)) return code;
  message.remove_prefix(kPrefix.size());
  std::from_chars(std::to_address(message.begin()), std::to_address(message.end()), code);
  return code;
}

}  // namespace

S3Client::Governed::Governed(Attempt& attempt) { current_attempt = &attempt; }
S3Client::Governed::~Governed() { current_attempt = nullptr; }

S3Client::S3Client() {
  static std::once_flag started;
  std::call_once(started, StartSdk);
  // Asking EC2 for a region takes seconds anywhere else, and the bucket tells its own.
  settings_ = std::make_unique<Aws::S3::S3ClientConfiguration>(
      Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
  auto& settings = *settings_;
  settings.appId = HttpFactory::kOurs;
  settings.region = FirstOf("AWS_REGION", settings.region);
  settings.endpointOverride =
      Aws::Config::EndpointResolver::EndpointSource("s3", settings.profileName);
  settings.useVirtualAddressing = settings.endpointOverride.empty();
  settings.caFile = FirstOf("AWS_CA_BUNDLE", EnvironmentVariable("SSL_CERT_FILE"));
  settings.allowSystemProxy = true;
  settings.followRedirects = Aws::Client::FollowRedirectsPolicy::NEVER;
  settings.disableExpectHeader = true;
  settings.maxConnections = 1024;  // A wait for one could not be cancelled.
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(/*maxRetries=*/0);
  // Uploads carry Content-MD5, which every server checks; the newer sums are not as widely known.
  settings.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                             Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
  credentials_ = std::make_shared<Credentials>();
}

std::shared_ptr<Aws::S3::S3Client> S3Client::Current() {
  const std::scoped_lock lock(mutex_);
  if (!client_) client_ = std::make_shared<Aws::S3::S3Client>(credentials_, nullptr, *settings_);
  return client_;
}

bool S3Client::MoveTo(const std::string& region) {
  const std::scoped_lock lock(mutex_);
  if (region.empty() || region == settings_->region) return false;
  settings_->region = region;
  client_.reset();
  return true;
}

void S3Client::Fail(const Attempt& attempt, const Aws::S3::S3Error& error) {
  const std::string& name = error.GetExceptionName();
  const std::string& endpoint = settings_->endpointOverride;
  if (const int code = CurlCode(error.GetMessage()); code != 0) {
    attempt.Fail(code, endpoint.empty() ? "S3" : endpoint.substr(endpoint.rfind('@') + 1));
  }
  const int status = static_cast<int>(error.GetResponseCode());
  const std::string cause =
      fmt::format("{}{}", error.GetMessage().substr(0, 300),
                  name.empty() ? fmt::format(" (HTTP {})", status) : fmt::format(" ({})", name));
  const auto& headers = error.GetResponseHeaders();
  if (const auto region = headers.find("x-amz-bucket-region");
      region != headers.end() && (MoveTo(region->second) || name == "PermanentRedirect" ||
                                  name == "AuthorizationHeaderMalformed")) {
    throw Transient(cause, /*answered=*/true);
  }
  if (status == 501) {
    throw Error(cause, "use a server that has conditional writes, as AWS S3 and current MinIO do");
  }
  // A 200 that failed has its error in the body, and the SDK then gives no status.
  const bool failed_late =
      status == 200 || (status < 0 && error.GetErrorType() == Aws::S3::S3Errors::UNKNOWN);
  // 409 is a race between conditional writes.
  if (error.ShouldRetry() || status >= 500 || failed_late || status == 408 || status == 409 ||
      status == 429 || name == "BadDigest" || name == "IncompleteBody" || name == "ExpiredToken") {
    throw Transient(cause, status > 0);
  }
  if (status == 401 || status == 403) {
    throw Denied(cause, credentials_->GetAWSCredentials().IsEmpty()
                            ? "there are no credentials: set AWS_ACCESS_KEY_ID and "
                              "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                            : "check the credentials, and that they may list the bucket too");
  }
  throw Error(cause);
}

}  // namespace caravan::storage
