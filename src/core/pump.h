#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "core/error.h"
#include "core/job.h"
#include "core/sink.h"
#include "core/source.h"

namespace caravan {

/// One source cannot be read, but the others of its job still can.
class Unreadable : public Error {
 public:
  using Error::Error;
};

/// One table on its way.
struct Transfer {
  std::shared_ptr<Source> source;
  std::unique_ptr<Sink> sink;
  Staged staged;  // Set by Pump(); `rejected` then includes the source's.
  /// If so, Unreadable ends just this transfer: its sink is never finished, and `failure` says why.
  bool may_fail = false;
  std::optional<Error> failure;
};

/// Moves every row of each source into its sink on Limits::jobs threads, and checks that rows read
/// = rows staged + rows rejected. Threads share the slices of a large table, and take a small one
/// each. The first error cancels the job and is rethrown. Publishing is left to the caller.
void Pump(std::span<Transfer> transfers, Job& job);

/// Runs `work(0)` to `work(count - 1)` on up to Limits::jobs threads, with errors as in Pump().
void RunSideBySide(size_t count, Job& job, const std::function<void(size_t)>& work);

}  // namespace caravan
