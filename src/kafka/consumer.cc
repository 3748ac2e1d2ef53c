#include "kafka/consumer.h"

#include <fmt/format.h>

#include <algorithm>

#include "kafka/handle.h"

namespace caravan::kafka {
namespace {

Bytes AsBytes(const void* data, size_t size) {
  return data == nullptr ? Bytes() : std::string_view(static_cast<const char*>(data), size);
}

class QueueReader final : public Reader {
 public:
  QueueReader(const Handle& handle, const Partition& partition, const Bookmark& from)
      : handle_(handle),
        partition_(partition),
        reached_(from),
        list_(rd_kafka_topic_partition_list_new(1)),
        queue_(
            rd_kafka_queue_get_partition(handle.get(), partition.topic.c_str(), partition.number)) {
    // With a queue of its own, a partition that is not read stops being fetched.
    rd_kafka_queue_forward(queue_.get(), nullptr);
    auto* const start =
        rd_kafka_topic_partition_list_add(list_.get(), partition.topic.c_str(), partition.number);
    start->offset = from.next;
    rd_kafka_topic_partition_set_leader_epoch(start, from.leader_epoch);
    handle.Assign(*list_, "read " + partition.label());
  }

  ~QueueReader() override {
    const OwnedError ignored(rd_kafka_incremental_unassign(handle_.get(), list_.get()));
  }

  std::optional<Message> Next(std::chrono::milliseconds wait) override {
    rd_kafka_message_t* const next =
        rd_kafka_consume_queue(queue_.get(), static_cast<int>(wait.count()));
    if (next == nullptr) {
      DrainReports();
      return std::nullopt;
    }
    Message message(next);
    if (next->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
      if (next->offset < reached_.next) return std::nullopt;  // Fetched twice.
      reached_ = {next->offset + 1, message.leader_epoch()};
      return message;
    }
    if (next->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      Judge(*next);
    } else if (next->offset > reached_.next) {
      reached_ = {next->offset, handle_.EpochBefore(partition_, next->offset)};
    }
    return std::nullopt;
  }

  [[nodiscard]] Bookmark reached() const override { return reached_; }

 private:
  void Judge(const rd_kafka_message_t& report) const {
    const std::string doing = fmt::format("read {}, offset {}", partition_.label(), reached_.next);
    if (report.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
        report.err == RD_KAFKA_RESP_ERR__LOG_TRUNCATION) {
      throw OffsetGone(handle_.Explain(doing, rd_kafka_message_errstr(&report)));
    }
    if (!Passes(report.err)) handle_.Throw(doing, report.err, rd_kafka_message_errstr(&report));
  }

  /// The consumer's own queue has only reports on connections and on the group, which is not used.
  void DrainReports() const {
    while (auto* const report = rd_kafka_consumer_poll(handle_.get(), 0)) {
      rd_kafka_message_destroy(report);
    }
  }

  const Handle& handle_;
  Partition partition_;
  Bookmark reached_;
  OwnedList list_;
  OwnedQueue queue_;
};

}  // namespace

Message::Message(rd_kafka_message_s* message) : message_(message, rd_kafka_message_destroy) {}

int64_t Message::offset() const { return message_->offset; }
int Message::leader_epoch() const { return rd_kafka_message_leader_epoch(message_.get()); }
int64_t Message::timestamp() const { return rd_kafka_message_timestamp(message_.get(), nullptr); }
Bytes Message::key() const { return AsBytes(message_->key, message_->key_len); }
Bytes Message::value() const { return AsBytes(message_->payload, message_->len); }

std::vector<Header> Message::headers() const {
  std::vector<Header> all;
  rd_kafka_headers_t* headers = nullptr;
  const auto code = rd_kafka_message_headers(message_.get(), &headers);
  if (code == RD_KAFKA_RESP_ERR__NOENT) return all;
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
    const Partition partition{rd_kafka_topic_name(message_->rkt), message_->partition};
    throw Error(fmt::format("the headers of {}, offset {} are malformed, or more than 100,000",
                            partition.label(), offset()));
  }
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  while (rd_kafka_header_get_all(headers, all.size(), &name, &value, &size) == 0) {
    all.emplace_back(name, AsBytes(value, size));
  }
  return all;
}

Consumer::Consumer(const Access& access, int64_t read_ahead)
    : handle_(std::make_unique<Handle>(
          RD_KAFKA_CONSUMER, access,
          Properties{
              {"group.id", "caravan"},  // The library wants one even for assigned partitions.
              {"queued.max.messages.kbytes", std::to_string(std::max(read_ahead >> 10, 1L))},
              {"fetch.queue.backoff.ms", "5"},
              // A wait for quiet partitions holds up the busy ones of the same broker.
              {"fetch.wait.max.ms", "50"},
              {"fetch.error.backoff.ms", "100"},
              {"check.crcs", "true"}},
          Properties{{"isolation.level", "read_committed"},
                     {"enable.auto.commit", "false"},
                     {"enable.auto.offset.store", "false"},
                     {"auto.offset.reset", "error"},
                     {"enable.partition.eof", "true"}})) {
  rd_kafka_poll_set_consumer(handle_->get());
}

Consumer::~Consumer() = default;

std::unique_ptr<Reader> Consumer::Read(const Partition& partition, const Bookmark& from) {
  return std::make_unique<QueueReader>(*handle_, partition, from);
}

}  // namespace caravan::kafka
