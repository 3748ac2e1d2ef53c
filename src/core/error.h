#pragma once

#include <arrow/result.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace caravan {

enum class ErrorKind : std::uint8_t {
  kUsage,           // The command itself is wrong.
  kFailed,          // Nothing was published.
  kCancelled,       // By the user, or because another thread failed.
  kOutcomeUnknown,  // The reply to a commit was lost.
};

/// Says what is wrong and, in the hint, what to do next. Never holds a password.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string hint = {})
      : std::runtime_error(message), kind_(kind), hint_(std::move(hint)) {}
  explicit Error(const std::string& message, std::string hint = {})
      : Error(ErrorKind::kFailed, message, std::move(hint)) {}

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  [[nodiscard]] const std::string& hint() const { return hint_; }

 private:
  ErrorKind kind_;
  std::string hint_;
};

/// Throws "<context>: <Arrow's message>" unless `status` is OK.
void Check(const arrow::Status& status, std::string_view context = {});

template <typename T>
T Unwrap(arrow::Result<T> result, std::string_view context = {}) {
  Check(result.status(), context);
  return std::move(result).ValueUnsafe();
}

/// A user's value, fit for a message: quoted, shortened, and with control characters escaped.
std::string Excerpt(std::string_view value);

}  // namespace caravan
