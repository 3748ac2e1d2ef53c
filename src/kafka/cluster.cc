#include "kafka/cluster.h"

#include <algorithm>
#include <span>

#include "kafka/handle.h"

namespace caravan::kafka {
namespace {

using namespace std::chrono_literals;
using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;

constexpr int kPatienceMs = 10'000;

/// Sends a request through `send(options, queue)`, and waits for its result.
Event Ask(const Handle& handle, rd_kafka_admin_op_t kind, std::string_view doing, const Job& job,
          const auto& send) {
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(handle.get(), kind));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kPatienceMs, nullptr, 0);
  const OwnedQueue queue(rd_kafka_queue_new(handle.get()));
  send(options.get(), queue.get());
  for (;; job.ThrowIfCancelled()) {
    Event event(rd_kafka_queue_poll(queue.get(), kSliceMs));
    rd_kafka_poll(handle.get(), 0);  // Or its reports would pile up.
    if (!event) continue;
    if (const auto code = rd_kafka_event_error(event.get())) handle.Throw(doing, code);
    return event;
  }
}

/// The items of a function that returns an array, and its length through a pointer.
auto Items(auto function, const auto* result) {
  size_t count = 0;
  const auto* const items = function(result, &count);
  return std::span(items, count);
}

}  // namespace

Cluster::Cluster(const Access& access, Job& job)
    : address_(access.address),
      job_(job),
      handle_(std::make_unique<Handle>(RD_KAFKA_PRODUCER, access, Properties(), Properties())) {}

Cluster::~Cluster() = default;

std::string Cluster::Id() {
  const Event event = Ask(*handle_, RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER, "reach Kafka", job_,
                          [&](auto* options, auto* queue) {
                            rd_kafka_DescribeCluster(handle_->get(), options, queue);
                          });
  const char* const id = rd_kafka_DescribeCluster_result_cluster_id(
      rd_kafka_event_DescribeCluster_result(event.get()));
  return id != nullptr ? id : "";
}

std::vector<std::string> Cluster::List() {
  Id();  // That wait can be cancelled, and the next cannot.
  const rd_kafka_metadata_t* answer = nullptr;
  if (const auto code = rd_kafka_metadata(handle_->get(), 1, nullptr, &answer, kPatienceMs)) {
    handle_->Throw("list the topics", code);
  }
  const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> metadata(answer);
  std::vector<std::string> names;
  for (const auto& topic : std::span(metadata->topics, metadata->topic_cnt)) {
    if (address_.Matches(topic.topic)) names.emplace_back(topic.topic);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<Topic> Cluster::Describe(const std::vector<std::string>& names) {
  if (names.empty()) return {};
  std::vector<const char*> pointers;
  pointers.reserve(names.size());
  for (const std::string& name : names) pointers.push_back(name.c_str());
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> wanted(
      rd_kafka_TopicCollection_of_topic_names(pointers.data(), pointers.size()));
  const Event event = Ask(*handle_, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, "describe the topics", job_,
                          [&](auto* options, auto* queue) {
                            rd_kafka_DescribeTopics(handle_->get(), wanted.get(), options, queue);
                          });
  std::vector<Topic> topics;
  for (const auto* const found : Items(rd_kafka_DescribeTopics_result_topics,
                                       rd_kafka_event_DescribeTopics_result(event.get()))) {
    const std::string name = rd_kafka_TopicDescription_name(found);
    const auto code = rd_kafka_error_code(rd_kafka_TopicDescription_error(found));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) handle_->Throw("describe topic " + name, code);
    topics.push_back({name, rd_kafka_Uuid_base64str(rd_kafka_TopicDescription_topic_id(found)),
                      static_cast<int>(Items(rd_kafka_TopicDescription_partitions, found).size())});
  }
  return topics;
}

Offsets Cluster::Find(Edge edge, const std::vector<Topic>& topics) {
  const OwnedList list(rd_kafka_topic_partition_list_new(0));
  for (const Topic& topic : topics) {
    for (int number = 0; number < topic.partitions; ++number) {
      rd_kafka_topic_partition_list_add(list.get(), topic.name.c_str(), number)->offset =
          edge == Edge::kFirst ? RD_KAFKA_OFFSET_SPEC_EARLIEST : RD_KAFKA_OFFSET_SPEC_LATEST;
    }
  }
  if (list->cnt == 0) return {};
  const auto isolation = edge == Edge::kCommitted ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                                  : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED;
  const Event event = Ask(*handle_, RD_KAFKA_ADMIN_OP_LISTOFFSETS, "find the offsets", job_,
                          [&](auto* options, auto* queue) {
                            rd_kafka_AdminOptions_set_isolation_level(options, isolation);
                            rd_kafka_ListOffsets(handle_->get(), list.get(), options, queue);
                          });
  Offsets offsets;
  for (const auto* const info :
       Items(rd_kafka_ListOffsets_result_infos, rd_kafka_event_ListOffsets_result(event.get()))) {
    const auto& found = *rd_kafka_ListOffsetsResultInfo_topic_partition(info);
    const Partition partition{found.topic, found.partition};
    if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR || found.offset < 0) {
      handle_->Throw("find the offsets of " + partition.label(),
                     found.err != 0 ? found.err : RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE);
    }
    offsets[partition] = found.offset;
  }
  return offsets;
}

Topic Cluster::Ensure(const std::string& name, int partitions, const Properties& config) {
  if (const auto found = Describe({name}); !found.empty()) return found.front();
  const std::string doing = "create topic " + name;
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> topic(
      rd_kafka_NewTopic_new(name.c_str(), partitions, -1, nullptr, 0));
  for (const auto& [key, value] : config) {
    rd_kafka_NewTopic_set_config(topic.get(), key.c_str(), value.c_str());
  }
  const Event event =
      Ask(*handle_, RD_KAFKA_ADMIN_OP_CREATETOPICS, doing, job_, [&](auto* options, auto* queue) {
        auto* only = topic.get();
        rd_kafka_CreateTopics(handle_->get(), &only, 1, options, queue);
      });
  for (const auto* const result : Items(rd_kafka_CreateTopics_result_topics,
                                        rd_kafka_event_CreateTopics_result(event.get()))) {
    const auto code = rd_kafka_topic_result_error(result);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
      handle_->Throw(doing, code, rd_kafka_topic_result_error_string(result));
    }
  }
  // The brokers learn of it a little after the controller.
  for (int waited = 0; waited < kPatienceMs; waited += 20) {
    if (const auto found = Describe({name}); !found.empty()) return found.front();
    job_.Sleep(20ms);
  }
  handle_->Throw(doing, RD_KAFKA_RESP_ERR__TIMED_OUT);
}

}  // namespace caravan::kafka
