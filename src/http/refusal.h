#pragma once

#include <stdexcept>
#include <string>

namespace caravan::http {

enum class Status {
  kOk = 200,
  kAccepted = 202,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kConflict = 409,
  kGone = 410,
  kBodyTooLarge = 413,
  kHeaderTooLarge = 431,
  kFailed = 500,
  kUnavailable = 503,
};

/// Ends a request with an error status.
class Refusal : public std::runtime_error {
 public:
  Refusal(Status status, const std::string& reason) : std::runtime_error(reason), status_(status) {}

  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

}  // namespace caravan::http
