#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "follow/target.h"
#include "replicate/batching.h"
#include "replicate/capture.h"

namespace caravan::replicate {

/// Opens a target that follows the tables of one stream.
using OpenTarget = std::function<std::unique_ptr<follow::Target>(const std::string& stream, Job&)>;

struct ReplicateRequest {
  std::string store;  // Empty: the capture's default.
  std::vector<OpenTarget> targets;
  std::vector<std::string> pauses;
  Batching batching;
  bool until_caught_up = false;
  bool dry_run = false;
};

struct ReplicateReport {
  struct Target {
    std::string label;
    std::vector<follow::Standing> tables;
    std::string error;  // That ended its following.
  };

  std::string store;
  Plan plan;
  bool has_begun = false;  // The source and the store may have been changed.
  store::Version version = 0;
  Totals totals;
  std::vector<Target> targets;
};

/// Captures into the store while each target follows it, until `job` is cancelled, which is no
/// error, or until all have caught up. Outlasts outages. `report` is filled in even if it throws.
void Replicate(Capture& capture, const ReplicateRequest& request, ReplicateReport& report,
               Job& job);

}  // namespace caravan::replicate
