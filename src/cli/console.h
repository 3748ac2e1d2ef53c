#pragma once

#include <cstdint>
#include <cstdio>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "core/units.h"

namespace caravan::cli {

inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;
inline constexpr int kFoundProblems = 3;

using Json = nlohmann::ordered_json;

/// Prints a command's outcome, as text or as one JSON document.
class Console {
 public:
  bool json = false;
  bool quiet = false;

  /// For a command whose data goes to stdout.
  void LeaveStdoutAlone() { out_ = stderr; }
  /// What an error should say of the state of things.
  void SetAftermath(std::string aftermath) { aftermath_ = std::move(aftermath); }

  void Print(const std::string& text, Json document, const std::vector<std::string>& notes) const;
  /// A line on stderr, with the time.
  void Log(const std::string& line) const;
  void PrintError(const std::string& message, const std::string& hint) const;

  void ReportProblems() { exit_code_ = kFoundProblems; }
  void ReportFailure() { exit_code_ = kFailed; }
  [[nodiscard]] int exit_code() const { return exit_code_; }

 private:
  std::FILE* out_ = stdout;
  std::string aftermath_;
  int exit_code_ = 0;
};

}  // namespace caravan::cli
