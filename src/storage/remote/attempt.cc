#include "storage/remote/attempt.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <random>

#include "core/job.h"
#include "core/seconds.h"
#include "core/sleep.h"
#include "storage/settings.h"

namespace caravan::storage {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;

constexpr microseconds kGraceAfterStop = 2s;
constexpr microseconds kTimeoutForStrangers = 15s;  // A mistyped address should not take minutes.
constexpr microseconds kFirstPause = 20ms;
constexpr microseconds kLongestPause = 5s;

/// How long a server may stay silent.
microseconds Patience() { return std::clamp<microseconds>(ProcessSettings().timeout / 2, 1s, 30s); }

/// So that clients who failed together do not come back together.
microseconds Jittered(microseconds time) {
  std::random_device random;
  return microseconds(std::uniform_int_distribution(time.count() / 2, time.count())(random));
}

}  // namespace

void Attempt::Govern(void* curl) {
  moved_at_ = Clock::now();
  moved_ = 0;
  const curl_xferinfo_callback watch = [](void* self, curl_off_t, curl_off_t received, curl_off_t,
                                          curl_off_t sent) {
    return static_cast<Attempt*>(self)->ShouldEnd(received + sent) ? 1 : 0;
  };
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 0L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, is_retry_ ? 1L : 0L);
}

bool Attempt::ShouldEnd(int64_t moved) {
  const auto now = Clock::now();
  if (std::exchange(moved_, moved) != moved) moved_at_ = now;
  return now - moved_at_ > Patience() ||
         (stop_.stop_requested() && now - started_ > kGraceAfterStop);
}

void Attempt::Fail(int code, const std::string& server) const {
  const std::string cause =
      code == CURLE_ABORTED_BY_CALLBACK
          ? fmt::format("{} was silent for {:g} s", server, Seconds(Patience()))
          : fmt::format("{}: {}", server, curl_easy_strerror(static_cast<CURLcode>(code)));
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw Error(cause,
                "the certificate must be for that name, from an authority in SSL_CERT_FILE "
                "or, for S3, AWS_CA_BUNDLE");
  }
  if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT) {
    throw Error(cause, "check the address, and whether the server speaks HTTP or HTTPS there");
  }
  throw Transient(cause, /*answered=*/false);
}

void KeepTrying(const std::stop_token& stop, bool is_known,
                const std::function<void(Attempt&)>& work) {
  std::optional<std::chrono::steady_clock::time_point> failed_at;
  for (microseconds pause = kFirstPause;; pause = std::min(pause * 2, kLongestPause)) {
    try {
      Attempt attempt(stop, failed_at.has_value());
      return work(attempt);
    } catch (const Transient& failure) {
      ThrowIfStopped(stop);
      is_known |= failure.answered();
      const auto now = std::chrono::steady_clock::now();
      if (!failed_at) failed_at = now;
      const microseconds timeout = std::min(ProcessSettings().timeout,
                                            is_known ? microseconds::max() : kTimeoutForStrangers);
      const auto left = std::chrono::floor<microseconds>(*failed_at + timeout - now);
      if (left <= 0s) {
        throw Error(fmt::format("{}; gave up after {:g} s", failure.what(), Seconds(timeout)),
                    is_known ? "--storage-timeout sets how long an outage may last"
                             : "check the address, and that the server is running");
      }
      Pause(std::min(Jittered(pause), left), stop);
    }
  }
}

void Pause(microseconds time, const std::stop_token& stop) {
  SleepUnlessStopped(time, stop);
  ThrowIfStopped(stop);
}

std::stop_token Stopped() {
  std::stop_source source;
  source.request_stop();
  return source.get_token();
}

std::string EnvironmentVariable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace caravan::storage
