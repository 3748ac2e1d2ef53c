#include "kafka/feed.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "kafka/handle.h"

namespace caravan::kafka {
namespace {

constexpr size_t kMostMessages = 1024;
constexpr size_t kTakenBytes = 512 << 10;
constexpr int64_t kMessageOverhead = 512;  // What the library allocates for each.

/// The library looks at its queue only between fetches, and compressed bytes swell many times, so
/// a fetch is kept small. So is the queue: messages that are still in the processor's cache are
/// parsed much faster.
Properties Tuning(const std::string& group, int64_t memory) {
  const int64_t fetch_bytes = std::clamp<int64_t>(memory / 32, 1 << 20, 16 << 20);
  const int64_t queue_bytes = fetch_bytes * 5 / 2;
  return {{"group.id", group},
          {"fetch.max.bytes", std::to_string(fetch_bytes)},
          {"queued.max.messages.kbytes", std::to_string(queue_bytes >> 10)},
          {"queued.min.messages", std::to_string(queue_bytes / kMessageOverhead)},
          {"fetch.queue.backoff.ms", "1"},
          {"fetch.wait.max.ms", "100"},
          {"fetch.error.backoff.ms", "100"},
          {"check.crcs", "true"}};
}

}  // namespace

struct Feed::State {
  Handle handle;
  std::string topic;
  Bookmarks reached;
  OwnedQueue queue;
  size_t count = 16;  // To ask for next.
  std::exception_ptr failure;

  void Judge(const rd_kafka_message_t& report) const {
    if (report.err == RD_KAFKA_RESP_ERR__PARTITION_EOF || Passes(report.err)) return;
    const std::string doing =
        "read " +
        (report.partition < 0 ? "topic " + topic : Partition{topic, report.partition}.label());
    const char* const reason = rd_kafka_message_errstr(&report);
    if (report.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
        report.err == RD_KAFKA_RESP_ERR__LOG_TRUNCATION) {
      throw OffsetGone(handle.Explain(doing, reason));
    }
    handle.Throw(doing, report.err, reason);
  }
};

Feed::Feed(const Access& access, const std::string& topic, const std::string& group, Bookmarks from,
           int64_t memory)
    : state_(new State{.handle = {RD_KAFKA_CONSUMER,
                                  access,
                                  Tuning(group, memory),
                                  {{"isolation.level", "read_committed"},
                                   {"enable.auto.commit", "false"},
                                   {"enable.auto.offset.store", "false"},
                                   {"auto.offset.reset", "error"},
                                   {"enable.partition.eof", "true"}}},
                       .topic = topic,
                       .reached = std::move(from)}) {
  rd_kafka_t* const client = state_->handle.get();
  rd_kafka_poll_set_consumer(client);
  state_->queue.reset(rd_kafka_queue_get_consumer(client));
  const OwnedList list(rd_kafka_topic_partition_list_new(0));
  for (const auto& [partition, bookmark] : state_->reached) {
    auto* const start = rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), partition);
    start->offset = bookmark.next;
    rd_kafka_topic_partition_set_leader_epoch(start, bookmark.leader_epoch);
  }
  state_->handle.Assign(*list, "read topic " + topic);
}

Feed::~Feed() = default;

std::vector<Feed::Delivery> Feed::Take(std::chrono::milliseconds wait) {
  State& state = *state_;
  if (state.failure) std::rethrow_exception(state.failure);
  std::array<rd_kafka_message_t*, kMostMessages> room;  // NOLINT(*-member-init): the call fills it.
  const auto fetched = std::span(room).first(std::max<ssize_t>(
      rd_kafka_consume_batch_queue(state.queue.get(), static_cast<int>(wait.count()), room.data(),
                                   state.count),
      0));
  std::vector<Delivery> taken;
  taken.reserve(fetched.size());
  for (auto* const each : fetched) taken.push_back({each->partition, Message(each)});
  try {
    for (const auto* const each : fetched) {
      if (each->err != RD_KAFKA_RESP_ERR_NO_ERROR) state.Judge(*each);
    }
  } catch (...) {
    state.failure = std::current_exception();
    throw;
  }

  size_t kept = 0;
  size_t bytes = 1;
  auto place = state.reached.end();
  for (size_t i = 0; i < fetched.size(); ++i) {
    const rd_kafka_message_t& each = *fetched[i];
    const bool is_end = each.err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (each.err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) continue;
    if (place == state.reached.end() || place->first != each.partition) {
      place = state.reached.find(each.partition);
    }
    if (place == state.reached.end() || each.offset < place->second.next) continue;  // Seen before.
    if (is_end) {
      if (each.offset > place->second.next)
        place->second = {each.offset,
                         state.handle.EpochBefore({state.topic, each.partition}, each.offset)};
      continue;
    }
    place->second = {each.offset + 1, taken[i].message.leader_epoch()};
    bytes += each.len + each.key_len;
    if (kept != i) taken[kept] = std::move(taken[i]);
    ++kept;
  }
  taken.erase(taken.begin() + static_cast<ptrdiff_t>(kept), taken.end());
  if (kept > 0) state.count = std::clamp<size_t>(kTakenBytes * kept / bytes, 1, kMostMessages);
  return taken;
}

const Bookmarks& Feed::reached() const { return state_->reached; }

std::map<int, int64_t> FindOffsetsAt(const Access& access, const std::string& topic, int partitions,
                                     int64_t milliseconds) {
  constexpr int kPatienceMs = 10'000;
  const Handle handle(RD_KAFKA_CONSUMER, access, {}, {});
  const OwnedList list(rd_kafka_topic_partition_list_new(partitions));
  for (int number = 0; number < partitions; ++number) {
    // Negative times are the protocol's codes for the first and the last offset.
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), number)->offset =
        std::max<int64_t>(milliseconds, 0);
  }
  const std::string doing = "look up a time in topic " + topic;
  if (const auto code = rd_kafka_offsets_for_times(handle.get(), list.get(), kPatienceMs)) {
    handle.Throw(doing, code);
  }
  std::map<int, int64_t> offsets;
  for (const auto& found : std::span(list->elems, list->cnt)) {
    if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR) handle.Throw(doing, found.err);
    if (found.offset >= 0) offsets[found.partition] = found.offset;
  }
  return offsets;
}

}  // namespace caravan::kafka
