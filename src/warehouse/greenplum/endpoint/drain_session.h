#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "warehouse/greenplum/endpoint/session.h"

namespace caravan::greenplum {

/// The size at which the rows of an upload, or of several small POSTs, become a block.
inline constexpr size_t kBlockBytes = kBytesPerSegment / 2;

/// Checks the streams of a Drain, queues their rows and rations their memory.
class DrainSession : public Session {
 public:
  /// One request's right to buffer bytes.
  class Claim {
   public:
    explicit Claim(DrainSession& session) : session_(session) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// Wakes once the request may hold `bytes` in all, or once the session has failed.
    void Raise(size_t bytes, Wake wake);
    /// Lets others go over the budget too, because this request is getting no bytes. Its segment
    /// may be waiting for a motion that one of the others holds up.
    void YieldTurn();

   private:
    friend class DrainSession;
    DrainSession& session_;
    size_t bytes_ = 0;
  };

  /// The headers that place a POST.
  struct Post {
    std::string statement;
    int segment = 0;
    int64_t sequence = 0;
    bool is_done = false;
  };

  explicit DrainSession(size_t budget) : budget_(budget) {}

  // For the owner, as in Drain.
  std::optional<Block> Receive();

  // For the endpoint. Handing over rows ends the claim that they were buffered under.
  void CheckOpen() const;
  /// Takes a POST's whole body, unless it has been taken before.
  void AcceptPost(const Post& post, Block body, Claim& claim);
  void BeginUpload(int segment);
  void AcceptRows(Block rows, Claim& claim);
  void EndUpload(int segment);

 private:
  struct Stream {
    int64_t sequence = 0;  // Of the last POST; 0 for an upload.
    bool has_ended = false;
    Block gathered;  // Small POSTs.
  };
  struct Waiter {
    Claim* claim;
    size_t bytes;
    Wake wake;
  };

  [[nodiscard]] std::optional<std::string> FindLoss() const override;
  void Abandon() override;

  Stream& Open(int segment);
  void Gather(Stream& stream, Block body);
  void Flush(Stream& stream);
  void Enqueue(Block block);
  void Resize(Claim& claim, size_t bytes);
  bool Grant(Claim& claim, size_t bytes);
  void GrantWaiters();

  const size_t budget_;
  std::map<int, Stream> streams_;
  std::deque<Block> queue_;
  size_t queued_ = 0;
  size_t buffered_ = 0;          // Claimed or gathered.
  size_t oversize_ = 0;          // Claimed beyond kBytesPerSegment.
  const Claim* turn_ = nullptr;  // The one that may take `oversize_` over the budget.
  std::list<Waiter> waiters_;
};

}  // namespace caravan::greenplum
