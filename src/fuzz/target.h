#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::fuzz {

/// One parser, with a few inputs from which all others are derived.
struct Target {
  std::string name;
  /// Takes any bytes. Whatever it does other than return or throw Error is a fault.
  std::function<void(std::string_view)> parse;
  std::vector<std::string> seeds;  // Each under 4 KiB, and none refused.

  /// False if the parser refuses the input.
  [[nodiscard]] bool Accepts(std::string_view input) const;
};

std::vector<Target> Targets();

Target Values();
Target CopyText();
Target CopyBinary();
Target HeapPage();
Target Csv();
Target Pgoutput();
Target Gpfdist();
Target ApiRequests();
Target Debezium();
Target GoldenGate();
Target ArchiveMessages();
Target StoreLog();
Target Definitions();
Target DeltaLog();
Target ServerLog();
Target Sql();

/// Throws something other than Error unless the parser has kept its `promise`.
void Require(bool is_kept, std::string_view promise);

std::vector<std::string_view> Split(std::string_view text, std::string_view separator);

/// A path in a folder that lasts as long as the process.
std::string ScratchPath(std::string_view name);

}  // namespace caravan::fuzz
