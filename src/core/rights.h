#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

namespace caravan {

/// Who owns something in a database, and who may use it.
struct Rights {
  struct Grant {
    std::string role;        // Empty for PUBLIC.
    std::string privileges;  // `INSERT, SELECT`, or ALL.
    std::string column;      // Empty for the whole object.
    bool grantable = false;

    auto operator<=>(const Grant&) const = default;
  };

  std::string owner;  // Empty if there are no rights to keep.
  /// With the owner's own. nullopt while they are those that such an object starts with.
  std::optional<std::vector<Grant>> grants;

  bool operator==(const Rights&) const = default;
};

}  // namespace caravan
