#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace caravan::service {

/// Makes one line of JSON for each thing that happens. Safe from any thread.
class Log {
 public:
  using Value = std::variant<std::string, int64_t, double, bool>;
  using Fields = std::vector<std::pair<std::string_view, Value>>;

  /// `write` is called from any thread, with no newline.
  explicit Log(std::function<void(const std::string&)> write) : write_(std::move(write)) {}

  /// Fields that are empty strings are left out.
  void Info(std::string_view message, const Fields& fields = {}) const;
  void Warn(std::string_view message, const Fields& fields = {}) const;
  void Fail(std::string_view message, const Fields& fields = {}) const;

 private:
  void Write(std::string_view level, std::string_view message, const Fields& fields) const;

  std::function<void(const std::string&)> write_;
};

}  // namespace caravan::service
