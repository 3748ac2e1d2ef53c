#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "follow/link.h"
#include "follow/plan.h"
#include "warehouse/schemas.h"

namespace caravan::follow {

/// Keeps what is around a target's tables in step: types, functions, views and foreign keys.
class Surroundings {
 public:
  explicit Surroundings(const DatabaseOptions& options) : options_(options) {}

  /// Before tables are made. Does nothing if the schemas are as they were last time.
  void Prepare(Link& link, const store::Store& store, const store::State& state);
  /// Says that a table is about to be made, or to change in a way that may concern others.
  void Expect(const warehouse::Update& update);
  /// Says that tables may have been made by others.
  void Expect() { is_complete_ = false; }
  /// Afterwards. Does nothing unless one of those found something to do.
  void Complete(Link& link, const store::Store& store, std::span<const Plan> plans);

 private:
  const DatabaseOptions& options_;
  std::map<std::string, std::string> checksums_;  // Of `schemas_`.
  std::vector<Schema> schemas_;
  bool is_complete_ = false;
};

}  // namespace caravan::follow
