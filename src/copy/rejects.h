#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/sink.h"

namespace caravan::copy {

/// The file of rows that a copy set aside: where each came from, why, and the row itself.
class RejectsFile {
 public:
  RejectsFile(const std::string& path, std::optional<int64_t> most, Job& job);

  /// From now on the job's bad rows come here. One past `most` is an error.
  void Start();
  /// Replaces the file, even with no rows, so that an earlier run's are not taken for these.
  void Publish();

 private:
  void Add(const BadRow& row);
  void Flush();

  std::optional<int64_t> most_;
  Job& job_;
  Job own_job_;  // Has no rejects of its own.
  Table table_;
  std::unique_ptr<Destination> destination_;
  std::unique_ptr<Sink> sink_;
  std::unique_ptr<Writer> writer_;
  std::vector<BadRow> pending_;
  int64_t pending_bytes_ = 0;
  int64_t count_ = 0;
};

}  // namespace caravan::copy
