#include "files/write/sequencer.h"

#include "core/job.h"

namespace caravan::files {

void Sequencer::AddRoom(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  room_ += bytes;
}

void Sequencer::Put(int64_t slice, Piece piece) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop_, [&] { return slice == turn_ || piece.bytes <= room_; });
  ThrowIfStopped(stop_);
  if (slice == turn_) {
    deliver_(piece);
  } else {
    room_ -= piece.bytes;
    early_[slice].pieces.push_back(std::move(piece));
  }
}

void Sequencer::End(int64_t slice) {
  const std::scoped_lock lock(mutex_);
  early_[slice].ended = true;
  while (const auto due = early_.extract(turn_)) {
    for (const Piece& piece : due.mapped().pieces) {
      deliver_(piece);
      room_ += piece.bytes;
    }
    if (due.mapped().ended) ++turn_;
  }
  changed_.notify_all();
}

}  // namespace caravan::files
