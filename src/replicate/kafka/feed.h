#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kafka/cluster.h"
#include "kafka/consumer.h"
#include "replicate/kafka/event.h"
#include "replicate/kafka/options.h"
#include "replicate/kafka/progress.h"

namespace caravan::replicate {

/// An event, and where it came from.
struct Delivery {
  const Event& event;
  const kafka::Partition& partition;
  int64_t offset;
  const TopicProgress& topic;
};

/// Throws `error` again as a Refusal that names the message.
[[noreturn]] void Refuse(const kafka::Partition& partition, int64_t offset, const Error& error);

/// Hands over the events of each topic in the order of their source positions, whichever
/// partitions they are in, and keeps the offsets in `progress`.
///
/// It works in rounds. A round takes all that was there at the last look, and with it whatever has
/// come since and is older: a producer's messages reach different partitions at different times.
class Feed {
 public:
  Feed(const kafka::Access& access, const KafkaOptions& options, const Dialect& dialect,
       KafkaProgress& progress, Job& job);
  ~Feed();

  /// Looks for new topics, partitions and messages. Throws Refusal if any were lost.
  void BeginRound();
  /// Hands over some events, or waits a little for them. False once the round is over.
  bool Step(const std::function<void(const Delivery&)>& take);

  /// Notes that all messages so far may be older than a base that was just read.
  void MarkOverlap();
  [[nodiscard]] bool is_past_overlap() const;
  /// Names a partition whose messages wait behind an open transaction, if there is one.
  std::optional<std::string> FindHoldUp();

 private:
  using Clock = std::chrono::steady_clock;
  struct Lane;
  using Lanes = std::vector<std::unique_ptr<Lane>>;

  void Survey();
  void Look();
  /// Begins the round again, with the partitions that there are now.
  void Restart();
  void Open(const kafka::Topic& topic);
  bool Fill(Lane& lane);
  bool StepTopic(Lanes& lanes, TopicProgress& topic,
                 const std::function<void(const Delivery&)>& take);

  kafka::Access access_;
  const KafkaOptions& options_;
  const Dialect& dialect_;
  KafkaProgress& progress_;
  Job& job_;
  kafka::Cluster cluster_;
  Layouts layouts_;
  std::vector<kafka::Topic> topics_;
  kafka::Offsets ends_;
  Clock::time_point looked_;
  Clock::time_point surveyed_;
  bool has_begun_ = false;
  std::optional<kafka::Consumer> consumer_;
  std::map<std::string, Lanes> lanes_;
};

}  // namespace caravan::replicate
