#pragma once

#include <map>
#include <string>
#include <vector>

#include "kafka/cluster.h"
#include "kafka/producer.h"
#include "store/commit.h"

namespace caravan::replicate {

/// What a topic has been sent of one table.
struct Marker {
  std::string store;
  std::string table;  // Its id there.
  store::Version version = 0;
  std::string commit;
  std::vector<std::string> key;
  std::string topic_id;
};

/// What a Kafka target remembers, in a compacted topic that is written in the same transactions as
/// the rows.
struct Markers {
  std::string applier;                   // The last to take over.
  std::map<std::string, Marker> tables;  // By name.

  /// Makes the topic if there is none. Leaves out a transaction that is open; with `settled` it
  /// waits for that to end.
  static Markers Read(const kafka::Access& access, kafka::Cluster& cluster,
                      const std::string& topic, bool settled, Job& job);
};

void SendApplier(kafka::Producer& producer, const std::string& topic, const std::string& applier);
void SendMarker(kafka::Producer& producer, const std::string& topic, const std::string& table,
                const Marker& marker);

}  // namespace caravan::replicate
