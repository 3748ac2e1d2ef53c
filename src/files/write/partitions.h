#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/source.h"
#include "files/write/spill.h"

namespace caravan::files {

inline constexpr size_t kMaxPartitions = 100'000;

/// A table's rows on disk, sorted by the folder that they belong in.
class Partitions {
 public:
  Partitions(const std::string& scratch_path, const std::string& label)
      : spill_(scratch_path, label) {}

  /// The number of the partition for `folder`, counting from 0. Throws past kMaxPartitions.
  /// Safe from any thread, as is Add().
  size_t Number(const std::string& folder);
  /// `rows` come after those of earlier slices, and after those added for this one so far.
  void Add(size_t partition, int64_t slice, const Batch& rows);

  [[nodiscard]] const std::map<std::string, size_t>& folders() const { return numbers_; }
  /// Hands over a partition's rows, once all have been added. `table` must outlive the source.
  std::unique_ptr<Source> Take(size_t partition, const Table& table, const Limits& limits);

 private:
  struct Fragment {
    int64_t slice = 0;
    Spill::Ticket ticket;
  };
  class Reader;

  Spill spill_;
  std::mutex mutex_;
  std::map<std::string, size_t> numbers_;
  std::vector<std::vector<Fragment>> fragments_;
};

/// Gathers one thread's rows, and adds them to their partitions in lots as large as it can hold.
class Sorter {
 public:
  Sorter(Partitions& partitions, int64_t memory) : partitions_(partitions), memory_(memory) {}

  /// `numbers` has each row's partition.
  void Add(int64_t slice, const Batch& batch, const std::vector<uint32_t>& numbers);
  void Flush();

 private:
  Partitions& partitions_;
  int64_t memory_;
  int64_t slice_ = 0;
  std::vector<arrow::ArrayVector> columns_;
  std::vector<uint32_t> numbers_;
  int64_t bytes_ = 0;
};

}  // namespace caravan::files
