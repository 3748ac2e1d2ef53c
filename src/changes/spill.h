#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "changes/net.h"
#include "core/job.h"
#include "storage/posix.h"

namespace caravan::changes {

/// A Net of any size. Each time that its memory is full it writes that out, sorted into buckets by
/// key; in the end each bucket is folded by itself, in the same way.
class SpillingNet {
 public:
  SpillingNet(const Rules& rules, int64_t memory, Job& job, int depth = 0)
      : rules_(rules), memory_(memory), job_(job), depth_(depth), net_(rules) {}

  void Add(const Record& record);
  void AddTogether(std::span<const Record> records);
  void Spill();
  void Clear();

  [[nodiscard]] bool empty() const { return net_.empty() && buckets_.empty(); }
  [[nodiscard]] int64_t held() const { return net_.held(); }
  [[nodiscard]] int64_t bytes() const { return held() + written_; }

  /// Says in `set` whether there may be absent cells and moves. Nothing is added afterwards.
  void Close(ChangeSet& set);
  void ForEach(const RecordHandler& handle) const;

 private:
  struct Bucket {
    std::vector<std::pair<int64_t, int64_t>> extents;  // Offsets and sizes.
    std::optional<std::string> first_key;
    bool has_other_keys = false;
    int64_t top_level = 0;
  };

  void Write(Bucket& bucket, std::span<const Record> records);
  void Read(const Bucket& bucket, const RecordHandler& handle) const;
  void FoldLinked(const std::vector<std::string>& linked, const RecordHandler& handle) const;

  const Rules& rules_;
  int64_t memory_;
  Job& job_;
  int depth_;
  Net net_;
  storage::Descriptor file_;
  int64_t written_ = 0;
  int64_t spills_ = 0;
  std::vector<Bucket> buckets_;
  bool has_absent_ = false;
  /// Hashes of the keys that moved rows have or had. They are folded apart from their buckets.
  std::unordered_set<uint64_t> linked_;
};

}  // namespace caravan::changes
