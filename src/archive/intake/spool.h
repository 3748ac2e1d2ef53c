#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "storage/posix.h"

namespace caravan::archive::intake {

/// A scratch file with no name, so that even a kill leaves nothing behind. Safe from any thread.
class Spool {
 public:
  struct Ticket {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  explicit Spool(std::string folder);

  Ticket Put(std::span<const std::string_view> pieces);
  [[nodiscard]] std::string Get(Ticket ticket) const;
  /// Gives its room back.
  void Free(Ticket ticket);

  [[nodiscard]] int64_t bytes() const { return end_ - freed_; }

 private:
  std::string folder_;
  storage::Descriptor file_;
  std::atomic<int64_t> end_ = 0;
  std::atomic<int64_t> freed_ = 0;
};

}  // namespace caravan::archive::intake
