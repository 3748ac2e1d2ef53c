#include "cli/console.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/clock.h"

namespace caravan::cli {
namespace {

/// A message may quote a user's bytes, which need not be UTF-8.
std::string Dump(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

/// Indents later lines under the first. Names and values must not be able to steer a terminal.
std::string Labelled(std::string_view label, std::string_view text) {
  if (text.empty()) return {};
  std::string out = fmt::format("{:7}", label);
  for (const char c : text) {
    const bool control = static_cast<unsigned char>(c) < ' ' && c != '\n';
    out += control ? ' ' : c;
    if (c == '\n') out.append(7, ' ');
  }
  return out + '\n';
}

void Write(const std::string& text, std::FILE* out) {
  // The work is done, and a reader that has gone changes nothing about it.
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), out));
  static_cast<void>(std::fflush(out));
}

}  // namespace

void Console::Print(const std::string& text, Json document,
                    const std::vector<std::string>& notes) const {
  if (json) {
    document["notes"] = notes;
    return Write(Dump(document), out_);
  }
  if (!quiet) Write(text, out_);
  for (const std::string& note : notes) Write(Labelled("note:", note), quiet ? stderr : out_);
}

void Console::Log(const std::string& line) const {
  if (!quiet) Write(Labelled(FormatTime(Now()).substr(0, 19) + "Z ", line), stderr);
}

void Console::PrintError(const std::string& message, const std::string& hint) const {
  Write(Labelled("error:", message) + Labelled("", aftermath_) + Labelled("hint:", hint), stderr);
  if (json && out_ == stdout) Write(Dump({{"error", message}, {"hint", hint}}), out_);
}

std::string Count(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string Count(int64_t number, const std::string& noun) {
  return fmt::format("{} {}{}", Count(number), noun, number == 1 ? "" : "s");
}

std::string Bytes(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return Count(bytes, "byte");
  auto size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string Duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{:.{}f}s", seconds, whole >= 10 ? 0 : (whole >= 1 ? 1 : 2));
}

}  // namespace caravan::cli
