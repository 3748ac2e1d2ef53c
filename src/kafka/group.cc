#include "kafka/group.h"

#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>

#include "kafka/handle.h"

namespace caravan::kafka {
namespace {

using namespace std::chrono_literals;
using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;

constexpr auto kHandoverPatience = 10s;
constexpr auto kLeavingPatience = 3s;

Properties Defaults(const Access& access) {
  // The newer protocol leaves these to the brokers, and refuses them.
  const auto protocol = access.properties.find("group.protocol");
  if (protocol != access.properties.end() && protocol->second == "consumer") return {};
  return {{"partition.assignment.strategy", "cooperative-sticky"},
          {"session.timeout.ms", "10000"},
          {"heartbeat.interval.ms", "1000"},
          {"topic.metadata.refresh.interval.ms", "30000"}};
}

/// The library retries everything else by itself.
bool IsRefusal(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR__FATAL || code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
         code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
         code == RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL ||
         code == RD_KAFKA_RESP_ERR_INVALID_GROUP_ID ||
         code == RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT ||
         code == RD_KAFKA_RESP_ERR_GROUP_MAX_SIZE_REACHED;
}

}  // namespace

class Membership::Seat {
 public:
  Seat(const Access& access, const std::string& topic, const std::string& group)
      : topic_(topic),
        doing_("join the consumer group " + group),
        handle_(RD_KAFKA_CONSUMER, access, Defaults(access),
                {{"group.id", group},
                 {"enable.auto.commit", "false"},
                 {"enabled_events", std::to_string(RD_KAFKA_EVENT_REBALANCE)}}) {
    rd_kafka_poll_set_consumer(handle_.get());
    queue_.reset(rd_kafka_queue_get_consumer(handle_.get()));
    const OwnedList topics(rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(topics.get(), topic.c_str(), RD_KAFKA_PARTITION_UA);
    if (const auto code = rd_kafka_subscribe(handle_.get(), topics.get())) {
      handle_.Throw(doing_, code);
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
  }

  Share share() {
    const std::scoped_lock lock(mutex_);
    if (refusal_ != RD_KAFKA_RESP_ERR_NO_ERROR) handle_.Throw(doing_, refusal_, reason_.c_str());
    return share_;
  }

  void Accept(int64_t edition) {
    const std::scoped_lock lock(mutex_);
    accepted_ = edition;
    changed_.notify_all();
  }

  void Publish(const Bookmarks& offsets) {
    const OwnedList list(rd_kafka_topic_partition_list_new(0));
    for (const auto& [partition, bookmark] : offsets) {
      rd_kafka_topic_partition_list_add(list.get(), topic_.c_str(), partition)->offset =
          bookmark.next;
    }
    if (list->cnt > 0) rd_kafka_commit(handle_.get(), list.get(), /*async=*/1);
  }

 private:
  void Serve(const std::stop_token& stop) {
    {
      const std::stop_callback wake(stop, [this] { rd_kafka_queue_yield(queue_.get()); });
      while (!stop.stop_requested()) Answer(kSliceMs, stop);
    }
    const OwnedError ignored(rd_kafka_consumer_close_queue(handle_.get(), queue_.get()));
    const auto deadline = std::chrono::steady_clock::now() + kLeavingPatience;
    while (rd_kafka_consumer_closed(handle_.get()) == 0 &&
           std::chrono::steady_clock::now() < deadline) {
      Answer(/*wait_ms=*/2, stop);
    }
  }

  void Answer(int wait_ms, const std::stop_token& stop) {
    const Event event(rd_kafka_queue_poll(queue_.get(), wait_ms));
    if (!event) return;
    const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get());
    std::unique_lock lock(mutex_);
    if (rd_kafka_event_type(event.get()) != RD_KAFKA_EVENT_REBALANCE) {
      if (IsRefusal(code)) {
        refusal_ = code;
        reason_ = rd_kafka_event_error_string(event.get());
      }
      return;
    }
    const bool given = code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    const auto* const list = rd_kafka_event_topic_partition_list(event.get());
    for (const auto& each : std::span(list->elems, list->cnt)) {
      if (given) share_.partitions.insert(each.partition);
      if (!given) share_.partitions.erase(each.partition);
    }
    if (list->cnt > 0 || share_.edition == 0) ++share_.edition;
    if (!given && rd_kafka_assignment_lost(handle_.get()) != 0) {
      share_.lost_at = share_.edition;
    } else if (!given) {
      changed_.wait_for(lock, stop, kHandoverPatience, [&] { return accepted_ == share_.edition; });
    }
    lock.unlock();

    // The library tracks the group's assignment apart from what it is told to fetch: nothing.
    const OwnedList none(rd_kafka_topic_partition_list_new(0));
    if (std::string_view(rd_kafka_rebalance_protocol(handle_.get())) != "COOPERATIVE") {
      rd_kafka_assign(handle_.get(), given ? none.get() : nullptr);
    } else {
      const auto answer = given ? rd_kafka_incremental_assign : rd_kafka_incremental_unassign;
      const OwnedError ignored(answer(handle_.get(), none.get()));
    }
  }

  std::string topic_;
  std::string doing_;
  Handle handle_;
  OwnedQueue queue_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Share share_;
  int64_t accepted_ = 0;
  rd_kafka_resp_err_t refusal_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::string reason_;
  std::jthread thread_;
};

Membership::Membership(const Access& access, const std::string& topic, const std::string& group)
    : seat_(std::make_unique<Seat>(access, topic, group)) {}
Membership::~Membership() = default;

Membership::Share Membership::share() const { return seat_->share(); }
void Membership::Accept(int64_t edition) { seat_->Accept(edition); }
void Membership::Publish(const Bookmarks& offsets) { seat_->Publish(offsets); }

}  // namespace caravan::kafka
