#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <vector>

#include "files/write/encoding.h"

namespace caravan::files {

/// Takes pieces from several threads, and delivers them one at a time in the order of their slices.
class Sequencer {
 public:
  Sequencer(std::function<void(const Piece&)> deliver, std::stop_token stop)
      : deliver_(std::move(deliver)), stop_(std::move(stop)) {}

  /// Lets it hold that many more bytes of pieces whose turn has not come.
  void AddRoom(int64_t bytes);

  /// Waits until there is room or it is the slice's turn; throws Error(kCancelled) on a stop.
  void Put(int64_t slice, Piece piece);
  /// Every slice from 0 on must be ended, with pieces or without.
  void End(int64_t slice);

 private:
  struct Early {
    std::vector<Piece> pieces;
    bool ended = false;
  };

  std::function<void(const Piece&)> deliver_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t turn_ = 0;
  int64_t room_ = 0;
  std::map<int64_t, Early> early_;
};

}  // namespace caravan::files
