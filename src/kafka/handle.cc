#include "kafka/handle.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <thread>

namespace caravan::kafka {
namespace {

bool IsSecret(std::string_view name) {
  return std::ranges::any_of(
      std::array{"password", "secret", "passphrase", ".pem", "oauthbearer.config", "kinit.cmd"},
      [&](const char* word) { return name.find(word) != std::string_view::npos; });
}

}  // namespace

Handle::Handle(rd_kafka_type_t type, const Access& access, const Properties& defaults,
               const Properties& required)
    : access_(access) {
  Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> conf(rd_kafka_conf_new());
  const Properties common{{"client.id", "caravan"},
                          {"reconnect.backoff.max.ms", "1000"},
                          {"socket.keepalive.enable", "true"},
                          {"enable.metrics.push", "false"}};
  const Properties place{{"bootstrap.servers", access.address.brokers},
                         {"allow.auto.create.topics", "false"}};
  for (const Properties* layer : {&common, &defaults, &access.properties, &required, &place}) {
    for (const auto& [name, value] : *layer) {
      if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), nullptr, 0) !=
          RD_KAFKA_CONF_OK) {
        throw Error(ErrorKind::kUsage, "librdkafka does not take that value for " + name);
      }
    }
  }
  rd_kafka_conf_set_opaque(conf.get(), this);
  // A call that times out does not say why. The library's threads log it.
  rd_kafka_conf_set_log_cb(
      conf.get(), [](const rd_kafka_t* client, int /*level*/, const char* kind, const char* text) {
        const std::string_view line = text;
        if (client == nullptr || std::string_view(kind) != "FAIL") return;
        auto& self = *static_cast<Handle*>(rd_kafka_opaque(client));
        const std::scoped_lock lock(self.mutex_);
        self.last_failure_ = line.starts_with("[thrd:") ? line.substr(line.find(' ') + 1) : line;
      });
  std::array<char, 2048> reason{};
  client_.reset(rd_kafka_new(type, conf.get(), reason.data(), reason.size()));
  if (!client_) {
    throw Error(ErrorKind::kUsage, "cannot set up a Kafka client: " + WithoutSecrets(reason.data()),
                "check the file of --kafka-config");
  }
  std::ignore = conf.release();  // The client has taken it.
}

std::string Handle::WithoutSecrets(std::string text) const {
  for (const auto& [name, value] : access_.properties) {
    if (value.empty() || !IsSecret(name)) continue;
    // The library quotes pieces of this one.
    if (name == "sasl.oauthbearer.config" && text.find(name) != std::string::npos) {
      return name + " is not valid";
    }
    for (size_t at = 0; (at = text.find(value, at)) != std::string::npos; at += 3) {
      text.replace(at, value.size(), "***");
    }
  }
  return text;
}

std::string Handle::Explain(std::string_view doing, std::string_view reason) const {
  return fmt::format("cannot {} at {}: {}", doing, access_.address.brokers,
                     WithoutSecrets(std::string(reason)));
}

void Handle::Throw(std::string_view doing, rd_kafka_resp_err_t code, const char* reason) const {
  std::string text = reason != nullptr && *reason != 0 ? reason : rd_kafka_err2str(code);
  if (!Passes(code)) throw Error(Explain(doing, text));
  const std::scoped_lock lock(mutex_);
  throw Outage(Explain(doing, last_failure_.empty() ? text : text + "; " + last_failure_),
               "check the brokers' addresses, and the security settings in --kafka-config");
}

void Handle::Assign(const rd_kafka_topic_partition_list_t& starts, const std::string& doing) const {
  constexpr int kSeekMs = 60'000;
  constexpr int kMostSeeks = 10'000;
  if (const OwnedError error{rd_kafka_incremental_assign(get(), &starts)})
    Throw(doing, rd_kafka_error_code(error.get()));
  // An assignment is checked only if it happens to come before the topic's metadata. A seek always
  // is, but fails until the assignment has taken effect.
  for (const auto& start : std::span(starts.elems, starts.cnt)) {
    const int epoch = rd_kafka_topic_partition_get_leader_epoch(&start);
    if (epoch < 0) continue;
    const OwnedList one(rd_kafka_topic_partition_list_new(1));
    auto* const place = rd_kafka_topic_partition_list_add(one.get(), start.topic, start.partition);
    place->offset = start.offset;
    rd_kafka_topic_partition_set_leader_epoch(place, epoch);
    for (int seeks = 1;; ++seeks) {
      if (const OwnedError error{rd_kafka_seek_partitions(get(), one.get(), kSeekMs)})
        Throw(doing, rd_kafka_error_code(error.get()));
      if (place->err == RD_KAFKA_RESP_ERR_NO_ERROR) break;
      if (seeks == kMostSeeks) Throw(doing, place->err);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

int Handle::EpochBefore(const Partition& partition, int64_t end) const {
  const OwnedList list(rd_kafka_topic_partition_list_new(1));
  auto* const position =
      rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.number);
  rd_kafka_position(get(), list.get());
  return position->offset >= end ? rd_kafka_topic_partition_get_leader_epoch(position) : -1;
}

bool Passes(rd_kafka_resp_err_t code) {
  switch (code) {
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__RESOLVE:
    case RD_KAFKA_RESP_ERR__SSL:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
    case RD_KAFKA_RESP_ERR__DESTROY_BROKER:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
    case RD_KAFKA_RESP_ERR__MSG_TIMED_OUT:
    case RD_KAFKA_RESP_ERR__WAIT_COORD:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID:
    case RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION:
    case RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT:
    case RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION:
    case RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS:
    case RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NOT_COORDINATOR:
    case RD_KAFKA_RESP_ERR_NOT_CONTROLLER:
    case RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS:
    case RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR:
    case RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH:
    case RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH:
    case RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE:
      return true;
    default:
      return false;
  }
}

}  // namespace caravan::kafka
