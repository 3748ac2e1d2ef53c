#pragma once

#include <stdexcept>
#include <string>

namespace caravan::greenplum {

/// There is no 408 here, because a segment answers it by trying again.
enum class HttpStatus {
  kBadRequest = 400,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kConflict = 409,
  kGone = 410,
  kHeaderTooLarge = 431,
  kFailed = 500,
};

/// Ends a request with an error status. The reason goes into the status line, since that is all
/// that a segment shows to the user.
class Refusal : public std::runtime_error {
 public:
  Refusal(HttpStatus status, const std::string& reason)
      : std::runtime_error(reason), status_(status) {}

  [[nodiscard]] HttpStatus status() const { return status_; }

 private:
  HttpStatus status_;
};

}  // namespace caravan::greenplum
