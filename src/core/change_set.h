#pragma once

#include <string>
#include <vector>

namespace caravan {

/// What a set of rows means to the table that it is applied to: each row takes the place of the
/// one with the same key, or is added. NULL keys match each other, and no key may come twice.
struct ChangeSet {
  std::vector<std::string> key;
  /// The columns that the rows have, the key's included. The others are absent: a row that is
  /// replaced keeps its values there, and a new row gets their defaults.
  std::vector<std::string> columns;
};

}  // namespace caravan
