#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "warehouse/greenplum/endpoint/session.h"

namespace caravan::greenplum {

/// One frame of gpfdist's protocol 1.
struct Frame {
  static constexpr char kData = 'D';  // Without a payload, the clean end.
  static constexpr char kError = 'E';

  [[nodiscard]] bool is_last() const { return type == kError || payload.empty(); }

  char type = kError;
  std::string payload;
};

/// Decides which reader gets which block of a Feed.
class FeedSession : public Session {
 public:
  explicit FeedSession(size_t budget) : budget_(budget) {}

  // For the owner, as in Feed.
  void Send(std::optional<int> segment, std::string rows);
  void Finish();

  // For the endpoint.
  void JoinScan(const std::string& statement, int segment);
  void JoinDownload(int segment);
  /// Says that the segment's previous frame is written. Fills `frame` with the next, then wakes.
  void Take(int segment, Frame& frame, Wake wake);
  /// The segment's connection is gone, which is a failure unless it had been given the end.
  void Leave(int segment);

 private:
  static constexpr int kAnySegment = -1;
  using Queues = std::map<int, std::deque<std::string>>;

  struct Reader {
    size_t writing = 0;  // Bytes.
    bool has_ended = false;
    Frame* frame = nullptr;  // With `wake`, set while it is idle.
    Wake wake;
  };

  [[nodiscard]] std::optional<std::string> FindLoss() const override;
  void Abandon() override;

  void Join(const std::string& statement, int segment);
  [[nodiscard]] bool IsFull() const;
  [[nodiscard]] Queues::iterator FindQueueFor(int segment);
  /// Gives an idle reader its next frame, if there is one for it yet.
  bool Serve(int segment);
  void ServeIdleReaders();

  const size_t budget_;
  size_t held_ = 0;  // Queued or being written.
  bool finished_ = false;
  bool server_redistributes_ = false;
  Queues queues_;  // By the segment that the blocks are meant for. None is empty.
  std::map<int, Reader> readers_;
  std::deque<int> idle_;  // Longest wait first.
};

}  // namespace caravan::greenplum
