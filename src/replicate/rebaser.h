#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "store/store.h"

namespace caravan::replicate {

/// Keeps the chains of one stream's tables short, at a cost that is in proportion to their changes.
class Rebaser {
 public:
  Rebaser(std::string store, std::string stream, int64_t max_chain, Job& job)
      : place_(std::move(store)), stream_(std::move(stream)), max_chain_(max_chain), job_(job) {}

  /// Rebases what is worth it now. A failure is logged, and left for the next time.
  void Look();

 private:
  bool IsWorthRebasing(const store::Head& head);

  std::string place_;
  std::string stream_;
  int64_t max_chain_;
  Job& job_;
  std::unique_ptr<store::Store> store_;
  /// By table and base: how long the chain was when it was last found too light.
  std::map<std::string, std::pair<store::Version, int64_t>> weighed_;
};

}  // namespace caravan::replicate
