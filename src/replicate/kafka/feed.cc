#include "replicate/kafka/feed.h"

#include <fmt/format.h>

#include <algorithm>

#include "changes/packing.h"
#include "replicate/capture.h"
#include "replicate/kafka/continuity.h"

namespace caravan::replicate {
namespace {

using namespace std::chrono_literals;

constexpr auto kRound = 250ms;
constexpr auto kSurveyEvery = 5s;
constexpr int kEventsPerStep = 1000;

std::string Address(const kafka::Partition& partition, int64_t offset) {
  return fmt::format("{}:{}:{}", partition.topic, partition.number, offset);
}

/// Of the two halves of a change of key, which share a position, the delete goes first.
bool GoesFirst(const Event& one, const Event& other) {
  if (!one.position.exists() || !other.position.exists()) return other.position.exists();
  const auto order = Compare(one.position, other.position);
  return order < 0 || (order == 0 && one.half == Event::Half::kOldKey);
}

uint64_t HashKey(const Event& event, const kafka::Message& message) {
  return event.has_other_key ? changes::HashOf(message.key().value_or(""))
                             : changes::HashOf(event.key.values->Write());
}

}  // namespace

void Refuse(const kafka::Partition& partition, int64_t offset, const Error& error) {
  throw Refusal(fmt::format("{}, offset {}: {}", partition.label(), offset, error.what()),
                fmt::format("{}--skip {} leaves this message out", Clause("{}; ", error.hint()),
                            Address(partition, offset)));
}

/// One partition, with the next of its messages.
struct Feed::Lane {
  kafka::Partition partition;
  std::unique_ptr<kafka::Reader> reader;
  Decoder decoder;
  std::optional<kafka::Message> head;
  const Event* event = nullptr;
  int64_t goal = 0;   // The round takes every message below this offset,
  int64_t limit = 0;  // and considers those below this one.

  [[nodiscard]] kafka::Bookmark place() const {
    return head ? kafka::Bookmark{head->offset(), head->leader_epoch()} : reader->reached();
  }
};

Feed::Feed(const kafka::Access& access, const KafkaOptions& options, const Dialect& dialect,
           KafkaProgress& progress, Job& job)
    : access_(access),
      options_(options),
      dialect_(dialect),
      progress_(progress),
      job_(job),
      cluster_(access, job) {
  Survey();
  Look();
}

Feed::~Feed() = default;

void Feed::Look() {
  ends_ = cluster_.Find(kafka::Edge::kCommitted, topics_);
  looked_ = Clock::now();
}

void Feed::Restart() {
  Look();
  BeginRound();
}

void Feed::Survey() {
  // A topic that may no longer be read is not listed, but fails when it is asked for by name.
  std::vector<std::string> names = cluster_.List();
  for (const auto& [name, known] : progress_.topics) {
    if (access_.address.Matches(name) && std::ranges::count(names, name) == 0)
      names.push_back(name);
  }
  topics_ = cluster_.Describe(names);
  const size_t losses = progress_.losses.size();
  Reconcile(access_.address, topics_, cluster_, options_, progress_, job_);
  if (progress_.losses.size() > losses) lanes_.clear();  // Their offsets have moved.
  for (const kafka::Topic& topic : topics_) Open(topic);
  surveyed_ = Clock::now();
}

void Feed::Open(const kafka::Topic& topic) {
  if (!consumer_) {
    int64_t partitions = 0;
    for (const kafka::Topic& each : topics_) partitions += each.partitions;
    consumer_.emplace(access_,
                      std::clamp(job_.limits().memory / 8 / partitions, 1L << 18, 1L << 24));
  }
  Lanes& lanes = lanes_[topic.name];
  while (std::ssize(lanes) < topic.partitions) {
    const kafka::Partition partition{topic.name, static_cast<int>(lanes.size())};
    const kafka::Bookmark& from = progress_.topics[topic.name].partitions[lanes.size()].bookmark;
    lanes.emplace_back(new Lane{partition, consumer_->Read(partition, from),
                                Decoder(topic.name, dialect_, layouts_)});
  }
}

void Feed::BeginRound() {
  const bool merges = std::ranges::any_of(topics_, [](const auto& t) { return t.partitions > 1; });
  if (merges || has_begun_) job_.Sleep(looked_ + kRound - Clock::now());
  const std::vector<kafka::Topic> before = topics_;
  std::vector<std::string> names;
  names.reserve(before.size());
  for (const kafka::Topic& topic : before) names.push_back(topic.name);
  if (Clock::now() > surveyed_ + kSurveyEvery || cluster_.Describe(names) != before) Survey();
  kafka::Offsets earlier = ends_;
  Look();
  for (const kafka::Topic& topic : topics_) {
    for (const auto& lane : lanes_[topic.name]) {
      lane->limit = ends_.at(lane->partition);
      lane->goal =
          topic.partitions > 1 ? std::min(earlier[lane->partition], lane->limit) : lane->limit;
    }
  }
  has_begun_ = true;
}

/// False if the partition has a message for this round that has yet to arrive.
bool Feed::Fill(Lane& lane) {
  if (lane.head || lane.reader->reached().next >= lane.limit) return true;
  lane.head = lane.reader->Next(50ms);
  if (!lane.head) return lane.reader->reached().next >= lane.limit;
  const kafka::Message& message = *lane.head;
  if (!options_.skips.empty() &&
      std::ranges::count(options_.skips, Address(lane.partition, message.offset())) > 0) {
    static const Event kSkipped;
    lane.event = &kSkipped;
    const std::string loss =
        fmt::format("{}, offset {} was skipped", lane.partition.label(), message.offset());
    if (progress_.losses.insert(loss).second) job_.Log(loss);
    return true;
  }
  try {
    lane.event = &lane.decoder.Decode({message.key(), message.value(), message.headers()});
  } catch (const Error& error) {
    Refuse(lane.partition, message.offset(), error);
  }
  return true;
}

bool Feed::StepTopic(Lanes& lanes, TopicProgress& topic,
                     const std::function<void(const Delivery&)>& take) {
  for (int count = 0; count < kEventsPerStep; ++count) {
    Lane* first = nullptr;
    bool is_over = true;
    for (const auto& lane : lanes) {
      if (!Fill(*lane)) return true;
      const kafka::Bookmark place = lane->place();
      kafka::Bookmark& bookmark = topic.partitions[lane->partition.number].bookmark;
      if (bookmark.next != place.next) bookmark = place;  // Past a hole.
      is_over = is_over && place.next >= lane->goal;
      if (lane->head && (first == nullptr || GoesFirst(*lane->event, *first->event))) {
        first = lane.get();
      }
    }
    if (is_over || first == nullptr) return false;

    const Event& event = *first->event;
    const int64_t offset = first->head->offset();
    PartitionProgress& partition = topic.partitions[first->partition.number];
    const uint64_t key = event.removes() ? HashKey(event, *first->head) : 0;
    const bool is_echo = event.kind == Event::Kind::kTombstone && partition.deleted_key == key;
    if (event.kind != Event::Kind::kNothing && !is_echo) {
      take({event, first->partition, offset, topic});
    }
    partition.deleted_key = event.kind == Event::Kind::kDelete ? key : 0;
    partition.bookmark = {offset + 1, first->head->leader_epoch()};
    first->head.reset();
  }
  return true;
}

bool Feed::Step(const std::function<void(const Delivery&)>& take) {
  job_.ThrowIfCancelled();
  bool goes_on = false;
  try {
    for (const kafka::Topic& topic : topics_) {
      if (StepTopic(lanes_[topic.name], progress_.topics[topic.name], take)) goes_on = true;
    }
  } catch (const kafka::OffsetGone& gone) {
    const size_t losses = progress_.losses.size();
    Survey();  // Which says what was lost.
    if (progress_.losses.size() == losses) {
      throw Refusal(gone.what(),
                    "the brokers have lost messages; start a new store whose --base has the "
                    "present rows");
    }
    Restart();
    return true;
  }
  // A long round must still see new partitions, and must not wait for a topic that is gone.
  if (goes_on && Clock::now() > surveyed_ + kSurveyEvery) {
    const std::vector<kafka::Topic> before = topics_;
    const size_t losses = progress_.losses.size();
    Survey();
    if (topics_ != before || progress_.losses.size() > losses) Restart();
  }
  return goes_on;
}

void Feed::MarkOverlap() {
  for (const auto& [partition, end] : cluster_.Find(kafka::Edge::kCommitted, topics_)) {
    progress_.topics[partition.topic].partitions[partition.number].overlap_end = end;
  }
}

bool Feed::is_past_overlap() const {
  return std::ranges::all_of(topics_, [&](const kafka::Topic& topic) {
    return std::ranges::all_of(progress_.topics.at(topic.name).partitions, [](const auto& each) {
      return each.bookmark.next >= each.overlap_end;
    });
  });
}

std::optional<std::string> Feed::FindHoldUp() {
  const kafka::Offsets written = cluster_.Find(kafka::Edge::kWritten, topics_);
  for (const auto& [partition, end] : cluster_.Find(kafka::Edge::kCommitted, topics_)) {
    if (end < written.at(partition)) {
      return fmt::format("{}: an open transaction holds back the messages from offset {} on",
                         partition.label(), end);
    }
  }
  return std::nullopt;
}

}  // namespace caravan::replicate
