#pragma once

#include <aws/s3/S3Client.h>

#include <memory>
#include <mutex>
#include <string>

#include "storage/remote/attempt.h"

namespace caravan::storage {

/// The AWS SDK's client, set up from the usual variables and profiles, but with Caravan's retries
/// and deadlines. The first one starts the SDK. Safe from any thread.
class S3Client {
 public:
  S3Client();

  /// Sends a request once. The outcome may be a failure, for the caller to expect or to Fail() on.
  template <typename Outcome, typename Request>
  Outcome Send(Attempt& attempt, Outcome (Aws::S3::S3Client::*operation)(const Request&) const,
               const Request& request) {
    const Governed governed(attempt);
    return (*Current().*operation)(request);
  }

  /// Throws Transient, Denied or Error.
  [[noreturn]] void Fail(const Attempt& attempt, const Aws::S3::S3Error& error);

 private:
  /// While it lives, this thread's requests follow the attempt.
  struct Governed {
    explicit Governed(Attempt& attempt);
    ~Governed();
  };

  std::shared_ptr<Aws::S3::S3Client> Current();
  /// False if it is there already.
  bool MoveTo(const std::string& region);

  std::mutex mutex_;
  std::unique_ptr<Aws::S3::S3ClientConfiguration> settings_;
  std::shared_ptr<Aws::Auth::AWSCredentialsProvider> credentials_;
  std::shared_ptr<Aws::S3::S3Client> client_;
};

}  // namespace caravan::storage
