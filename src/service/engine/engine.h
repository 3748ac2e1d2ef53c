#pragma once

#include <memory>
#include <string>

#include "core/job.h"
#include "service/log.h"
#include "service/service.h"

namespace caravan::service {

/// The service at work. Destroying it puts running jobs back in their queues.
class Engine : public Service {
 public:
  /// Reads the configuration, takes the state file, and goes on from where that had come.
  /// `limits` are for each run, unless the configuration says otherwise.
  static std::unique_ptr<Engine> Start(const std::string& path, const Limits& limits,
                                       const Log& log);

  /// Reads the configuration again. If it is not sound, the old one stays, and the log and the
  /// overview say why. Call it from one thread.
  virtual void Reload() = 0;
};

}  // namespace caravan::service
