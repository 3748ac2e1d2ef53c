#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "archive/intake/patience.h"
#include "archive/sealer.h"
#include "core/job.h"

namespace caravan::archive::intake {

/// Runs a Sealer beside the archiver, with connections of its own, so that neither waits for the
/// other. A failure is logged, and the work tried again.
class Keeper {
 public:
  /// It does nothing for the first `delay`.
  Keeper(std::string place, SealOptions options, std::chrono::seconds delay, Job& job,
         Limits limits);
  ~Keeper();

  /// Ends the work in the background, and returns what it has sealed.
  Sealed Stop();
  /// After Stop(): seals what is due or, with `all`, everything.
  Sealed Finish(bool all, Limits limits, const Patience& patience);

 private:
  void Work(const std::stop_token& stop, std::chrono::seconds delay);
  void Tend(bool all, Job& job);

  std::string place_;
  SealOptions options_;
  Job job_;
  std::unique_ptr<storage::Folder> folder_;
  std::unique_ptr<Archive> archive_;
  std::unique_ptr<Sealer> sealer_;
  Sealed sealed_;
  std::jthread thread_;
};

}  // namespace caravan::archive::intake
