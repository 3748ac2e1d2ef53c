#include "cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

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
  if (quiet) return;
  const char* const over_progress = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
  Write(over_progress + Labelled(FormatTime(Now()).substr(0, 19) + "Z ", line), stderr);
}

void Console::PrintError(const std::string& message, const std::string& hint) const {
  Write(Labelled("error:", message) + Labelled("", aftermath_) + Labelled("hint:", hint), stderr);
  if (json && out_ == stdout) Write(Dump({{"error", message}, {"hint", hint}}), out_);
}

}  // namespace caravan::cli
