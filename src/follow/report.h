#pragma once

#include <string>
#include <vector>

#include "follow/target.h"

namespace caravan::follow {

/// What a follower leaves in its registration, for `status`.
struct Report {
  struct Line {
    std::string id;  // Of the table in the store.
    Standing standing;
  };

  std::vector<Line> tables;
  std::string paused;  // Why, if it is.
  std::string error;   // That keeps the whole target from going on.

  [[nodiscard]] std::string Encode() const;
  static Report Decode(const std::string& json);
};

}  // namespace caravan::follow
