#pragma once

#include <chrono>
#include <cstdint>

namespace caravan::replicate {

/// A batch ends with the source transaction that takes it past one of the first three.
struct Batching {
  int64_t rows = 250'000;
  int64_t bytes = int64_t{256} << 20;
  std::chrono::microseconds every = std::chrono::seconds(10);
  int64_t max_spill = int64_t{64} << 30;  // Bytes of changes that may wait for their commit.
  int64_t max_chain = 100;
};

struct Totals {
  int64_t copied = 0;   // Rows of snapshots.
  int64_t changes = 0;  // As the source made them, before they were folded.
  int64_t batches = 0;

  void operator+=(const Totals& more) {
    copied += more.copied;
    changes += more.changes;
    batches += more.batches;
  }
};

}  // namespace caravan::replicate
