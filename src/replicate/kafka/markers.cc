#include "replicate/kafka/markers.h"

#include <nlohmann/json.hpp>

#include "kafka/consumer.h"

namespace caravan::replicate {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Marker, store, table, version, commit, key, topic_id)

namespace {

using namespace std::chrono_literals;

constexpr std::string_view kApplierKey = "applier";  // A table's name has a dot.

}  // namespace

Markers Markers::Read(const kafka::Access& access, kafka::Cluster& cluster,
                      const std::string& topic, bool settled, Job& job) {
  const std::vector topics{
      cluster.Ensure(topic, 1, {{"cleanup.policy", "compact"}, {"segment.bytes", "16777216"}})};
  const kafka::Partition partition{topic, 0};
  const int64_t end =
      cluster.Find(settled ? kafka::Edge::kWritten : kafka::Edge::kCommitted, topics).at(partition);
  Markers markers;
  if (end == 0) return markers;
  kafka::Consumer consumer(access, 1 << 20);
  const auto reader = consumer.Read(partition, {});
  for (auto deadline = std::chrono::steady_clock::now() + 30s; reader->reached().next < end;) {
    job.ThrowIfCancelled();
    const auto message = reader->Next(100ms);
    if (!message) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      throw kafka::Outage("cannot read topic " + topic + " to its end");
    }
    deadline = std::chrono::steady_clock::now() + 30s;
    const std::string key(message->key().value_or(""));
    const std::string_view value = message->value().value_or("");
    try {
      if (key == kApplierKey) {
        markers.applier = value;
      } else {
        markers.tables[key] = nlohmann::json::parse(value).get<Marker>();
      }
    } catch (const nlohmann::json::exception&) {
      throw Error("topic " + topic + " has a message that Caravan did not write",
                  "send to other topics");
    }
  }
  return markers;
}

void SendApplier(kafka::Producer& producer, const std::string& topic, const std::string& applier) {
  producer.Send(topic, kApplierKey, applier);
}

void SendMarker(kafka::Producer& producer, const std::string& topic, const std::string& table,
                const Marker& marker) {
  producer.Send(topic, table, nlohmann::json(marker).dump());
}

}  // namespace caravan::replicate
