#pragma once

#include <optional>
#include <string>

#include "cli/commands.h"
#include "health/document/document.h"

namespace caravan::cli {

/// --html and --markdown, for a command whose report is a Document. Each takes a file, or stands
/// alone for standard output.
class PageOptions {
 public:
  /// Call it after CommonOptions::AddTo().
  void AddTo(CLI::App& command);

  /// Writes the files that were asked for, and returns the text for standard output.
  [[nodiscard]] std::string Deliver(const document::Document& page, std::string usual) const;
  [[nodiscard]] bool empty() const { return !html_ && !markdown_; }

 private:
  std::optional<std::string> html_;
  std::optional<std::string> markdown_;
};

}  // namespace caravan::cli
