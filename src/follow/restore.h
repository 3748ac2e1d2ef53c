#pragma once

#include <string>
#include <vector>

#include "follow/database.h"
#include "follow/follow.h"
#include "store/moment.h"

namespace caravan::follow {

struct RestoreRequest {
  std::string store;
  std::string target;
  DatabaseOptions options;
  /// Opens a target that is not a database.
  std::function<std::unique_ptr<Target>(Job&)> open_other;
  store::Moment moment;
  bool follows = false;
  FollowOptions following;
  /// Catches the target's tables up as far as can be, and then detaches it whatever came of that.
  bool promotes = false;
};

struct Restored {
  std::string target;
  store::Version version = 0;
  std::vector<Standing> tables;
  std::string unreachable;  // Why a target was promoted without catching up.
};

Restored Restore(RestoreRequest request, Job& job);

}  // namespace caravan::follow
