#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/job.h"
#include "kafka/access.h"

namespace caravan::kafka {

class Handle;

struct Topic {
  std::string name;
  std::string id;  // Another for a topic that is made again. Brokers before 2.8 have just one.
  int partitions = 0;

  bool operator==(const Topic&) const = default;
};

using Offsets = std::map<Partition, int64_t>;

enum class Edge : std::uint8_t {
  kFirst,      // The oldest offset that retention has left.
  kCommitted,  // Where a reader of committed data must stop: at the oldest open transaction.
  kWritten,    // The offset that the next message gets.
};

/// Questions to the brokers. Each throws an Outage if there is no answer within some seconds.
class Cluster {
 public:
  /// Does not connect yet.
  Cluster(const Access& access, Job& job);
  ~Cluster();

  std::string Id();
  /// The names of the topics that the address matches, in order.
  std::vector<std::string> List();
  /// Leaves out those that do not exist.
  std::vector<Topic> Describe(const std::vector<std::string>& names);
  Offsets Find(Edge edge, const std::vector<Topic>& topics);
  /// Makes it unless it exists. Without `partitions`, the brokers choose how many.
  Topic Ensure(const std::string& name, int partitions = -1, const Properties& config = {});

 private:
  Address address_;
  Job& job_;
  std::unique_ptr<Handle> handle_;
};

}  // namespace caravan::kafka
