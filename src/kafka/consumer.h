#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "kafka/access.h"

struct rd_kafka_message_s;  // NOLINT(readability-identifier-naming): the library's name.

namespace caravan::kafka {

class Handle;

using Header = std::pair<std::string_view, Bytes>;

/// One message. It must not outlive its Consumer.
class Message {
 public:
  explicit Message(rd_kafka_message_s* message);

  [[nodiscard]] int64_t offset() const;
  [[nodiscard]] int leader_epoch() const;
  /// Milliseconds since 1970; -1 if it has none.
  [[nodiscard]] int64_t timestamp() const;
  [[nodiscard]] Bytes key() const;
  [[nodiscard]] Bytes value() const;
  /// In order, and with any repeats. Throws if they cannot be read.
  [[nodiscard]] std::vector<Header> headers() const;

 private:
  std::unique_ptr<rd_kafka_message_s, void (*)(rd_kafka_message_s*)> message_;
};

/// Where to go on reading a partition.
struct Bookmark {
  int64_t next = 0;
  int leader_epoch = -1;  // Of the offset before, by which a broker can tell that it was lost.
};

/// Retention has deleted the offset, or a new leader has cut the log short of it.
class OffsetGone : public Error {
 public:
  using Error::Error;
};

/// The committed messages of one partition, in order. It must not outlive its Consumer.
class Reader {
 public:
  virtual ~Reader() = default;

  /// nullopt if none came in that time, or the end was reached. Waits out an outage. Throws
  /// OffsetGone, and never skips to another.
  virtual std::optional<Message> Next(std::chrono::milliseconds wait) = 0;
  /// Every message before this has been handed over. Compaction and transactions leave
  /// holes, so this may be well past the last one.
  [[nodiscard]] virtual Bookmark reached() const = 0;
};

/// Reads partitions from given offsets. It joins no group and commits nothing.
class Consumer {
 public:
  /// Each partition is fetched ahead by about `read_ahead` bytes.
  Consumer(const Access& access, int64_t read_ahead);
  ~Consumer();

  std::unique_ptr<Reader> Read(const Partition& partition, const Bookmark& from);

 private:
  std::unique_ptr<Handle> handle_;
};

}  // namespace caravan::kafka
