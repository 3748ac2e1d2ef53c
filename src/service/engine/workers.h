#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "service/engine/shared.h"

namespace caravan::service {

class Worker;

/// Runs the [[replicate]], [[archive]], [[guard]] and [[doctor]] entries, and starts one that fails
/// again after a back-off.
class Workers {
 public:
  explicit Workers(Shared& shared) : shared_(shared) {}
  ~Workers();

  /// An entry that has not changed goes on undisturbed. Call it from one thread.
  void Reconfigure(const Config& config);
  /// From any thread.
  [[nodiscard]] std::vector<WorkerView> List() const;

 private:
  Shared& shared_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Worker>> workers_;
};

}  // namespace caravan::service
