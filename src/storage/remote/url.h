#pragma once

#include <string>
#include <string_view>

namespace caravan::storage {

/// `scheme://authority/key`. The key is taken as it is written: `%` and `?` are just characters.
struct Url {
  std::string scheme;
  std::string authority;  // A bucket, or `[user@]host[:port][,host[:port]]`.
  std::string key;        // With no slash at either end; empty for the root.

  /// Throws Error(kUsage), which quotes nothing that may be a secret.
  static Url Parse(std::string_view text);

  [[nodiscard]] std::string root() const { return scheme + "://" + authority; }
};

/// `a/b`, or just the one that is not empty.
std::string JoinKeys(std::string_view folder, std::string_view name);
/// Empty at the top.
std::string ParentKey(std::string_view key);

}  // namespace caravan::storage
