#pragma once

// What this folder's clients share. Nothing outside it sees librdkafka.

#include <librdkafka/rdkafka.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "kafka/access.h"

namespace caravan::kafka {

template <auto Destroy>
struct Destroyer {
  void operator()(auto* object) const { Destroy(object); }
};
template <typename T, auto Destroy>
using Owned = std::unique_ptr<T, Destroyer<Destroy>>;

using OwnedError = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;
using OwnedQueue = Owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using OwnedList = Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;

/// The longest that a call blocks before it looks for cancellation.
inline constexpr int kSliceMs = 100;

/// One client of the library. It prints nothing.
class Handle {
 public:
  /// The user's properties override `defaults`, and `required` override those.
  Handle(rd_kafka_type_t type, const Access& access, const Properties& defaults,
         const Properties& required);

  [[nodiscard]] rd_kafka_t* get() const { return client_.get(); }

  /// "cannot <doing> at <brokers>: <reason>", with what a connection last failed of.
  [[nodiscard]] std::string Explain(std::string_view doing, std::string_view reason) const;
  /// Throws that, as an Outage if `code` is of a kind that passes.
  [[noreturn]] void Throw(std::string_view doing, rd_kafka_resp_err_t code,
                          const char* reason = nullptr) const;

  /// Starts to fetch these partitions at their offsets. One with a leader epoch is first checked
  /// against the leader's log, and gives an error in place of messages if that was cut short of it.
  void Assign(const rd_kafka_topic_partition_list_t& starts, const std::string& doing) const;
  /// The leader epoch of what lies just before `end`, which may be a later one than the last
  /// message's. The library hides transactions' markers, but its position passes them. It does not
  /// pass aborted messages or an emptied batch, whose epoch stays unknown.
  [[nodiscard]] int EpochBefore(const Partition& partition, int64_t end) const;

 private:
  [[nodiscard]] std::string WithoutSecrets(std::string text) const;

  Access access_;
  mutable std::mutex mutex_;
  std::string last_failure_;
  Owned<rd_kafka_t, rd_kafka_destroy> client_;
};

bool Passes(rd_kafka_resp_err_t code);

}  // namespace caravan::kafka
