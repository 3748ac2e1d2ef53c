#pragma once

#include <memory>
#include <string>

#include "core/job.h"
#include "kafka/access.h"

namespace caravan::kafka {

class Handle;

/// Writes in transactions. Once a call has thrown, only a new Producer can go on; by the time that
/// one is made, the transaction that was under way has either been committed or aborted.
class Producer {
 public:
  /// Fences every earlier producer with the same id. `queue_bytes` bounds what waits to be sent.
  Producer(const Access& access, const std::string& transactional_id, int64_t queue_bytes,
           Job& job);
  /// Aborts an open transaction if it can do so quickly, since that holds readers back.
  ~Producer();

  /// Begins a transaction if none is open. Keys pick partitions as in Java's client, and messages
  /// without one go to the first, so that they stay in order.
  void Send(const std::string& topic, Bytes key, Bytes value);
  void Commit();

 private:
  void Finish(std::string_view doing, const auto& call);

  Job& job_;
  std::unique_ptr<Handle> handle_;
  bool open_ = false;
};

}  // namespace caravan::kafka
