#include "replicate/kafka/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "replicate/kafka/publisher.h"

namespace caravan::replicate {
namespace {

using follow::Standing;

class KafkaTarget final : public follow::Target {
 public:
  KafkaTarget(const std::string& url, KafkaTargetOptions options, Job& job)
      : options_(std::move(options)),
        access_(kafka::Access::Read(url, options_.config)),
        job_(job) {
    const std::string& topics = access_.address.topics;
    marker_topic_ = "_caravan." + topics;
    std::ranges::replace(marker_topic_, '*', '_');
    if (!kafka::IsTopicName(marker_topic_) || std::ranges::count(topics, '*') > 1) {
      throw Error(ErrorKind::kUsage, "a Kafka target has one topic, with at most one '*'",
                  "kafka://host/shop.* gives each table a topic, shop.SCHEMA.TABLE");
    }
  }

  [[nodiscard]] std::string label() const override { return access_.address.label(); }

  std::vector<Standing> CatchUp(const store::Store& store, const store::State& state) override {
    // The tables of a stream go in one transaction, and any other in its own.
    std::map<std::string, std::vector<store::Head>> groups;
    for (store::Head& head : Choose(state)) {
      groups[head.stream.empty() ? head.table : head.stream].push_back(std::move(head));
    }
    std::vector<Standing> standings;
    for (const auto& [name, heads] : groups) {
      std::ranges::move(CatchUp(store, state, heads), std::back_inserter(standings));
    }
    return standings;
  }

 private:
  [[nodiscard]] std::vector<store::Head> Choose(const store::State& state) const {
    auto heads = store::Choose(state, options_.choice.tables, options_.choice.excluded);
    std::erase_if(heads, [&](const store::Head& head) {
      return head.dropped || (!options_.stream.empty() && head.stream != options_.stream);
    });
    return heads;
  }

  [[nodiscard]] std::string TopicOf(const TableName& table) const {
    std::string name = table.schema + "." + table.name;
    std::ranges::replace_if(
        name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    std::string topic = access_.address.topics;
    const size_t star = topic.find('*');
    return star == std::string::npos ? topic : topic.replace(star, 1, name);
  }

  /// Fences any other applier, unless that one has fenced this.
  void Connect() {
    if (!cluster_) cluster_.emplace(access_, job_);
    if (has_applied_) {
      const std::string last =
          Markers::Read(access_, *cluster_, marker_topic_, false, job_).applier;
      is_fenced_ = !last.empty() && last != id_;
      if (is_fenced_) return;
    } else {
      cluster_->Id();  // Which gives up sooner than a producer does.
    }
    if (options_.dry_run) {
      if (cluster_->Describe({marker_topic_}).empty()) return;
      markers_ = Markers::Read(access_, *cluster_, marker_topic_, false, job_);
      return;
    }
    producer_.emplace(access_, "caravan" + marker_topic_.substr(8), job_.limits().memory / 8, job_);
    markers_ = Markers::Read(access_, *cluster_, marker_topic_, true, job_);
    SendApplier(*producer_, marker_topic_, id_);
    producer_->Commit();
    has_applied_ = true;
  }

  void FindTopics(const std::vector<Standing>& standings) {
    std::set<std::string> names;
    for (const Standing& standing : standings) names.insert(standing.table);
    topic_ids_.clear();
    for (const kafka::Topic& topic : cluster_->Describe({names.begin(), names.end()})) {
      topic_ids_[topic.name] = topic.id;
    }
  }

  const std::string& TopicId(const std::string& topic) {
    std::string& id = topic_ids_[topic];
    if (id.empty()) id = cluster_->Ensure(topic).id;
    return id;
  }

  /// Null if the topic has nothing of the table. Throws if it has something that cannot be built
  /// on.
  const Marker* MarkerOf(const store::Store& store, const store::Head& head) {
    const std::string topic = TopicOf(head.name);
    const auto found = markers_.tables.find(head.name.label());
    // A topic that was made again starts over.
    if (found == markers_.tables.end() || found->second.topic_id != topic_ids_[topic])
      return nullptr;
    const Marker& marker = found->second;
    const bool is_ahead = marker.table == head.table && marker.version > head.version;
    const auto sent = marker.store == store.id() && !is_ahead
                          ? store.FindEntry(marker.table, marker.version)
                          : std::nullopt;
    if (marker.store != store.id() || is_ahead || (sent && sent->commit != marker.commit)) {
      throw Error(fmt::format("topic {} has {} {}", topic, head.name.label(),
                              is_ahead ? "at a later version" : "from another store"),
                  "delete the topic, or send to another");
    }
    return &marker;
  }

  std::vector<Standing> CatchUp(const store::Store& store, const store::State& state,
                                const std::vector<store::Head>& heads) {
    std::vector<Standing> standings;
    standings.reserve(heads.size());
    for (const store::Head& head : heads) {
      standings.push_back({.source = head.name.label(), .table = TopicOf(head.name)});
    }
    std::optional<Error> failure;
    try {
      Apply(store, state, heads, standings);
    } catch (const kafka::Outage&) {
      producer_.reset();
      throw;
    } catch (const Error& error) {
      producer_.reset();
      if (error.kind() != ErrorKind::kFailed || !has_applied_) throw;
      failure = error;
    }
    for (Standing& standing : standings) {
      const auto marker = markers_.tables.find(standing.source);
      if (marker != markers_.tables.end()) standing.applied = marker->second.version;
      if (!failure) continue;
      standing.condition = Standing::Condition::kFailed;
      standing.problem = failure->what();
      standing.hint = failure->hint();
      standing.action.clear();
      standing.rows = 0;
    }
    return standings;
  }

  void Apply(const store::Store& store, const store::State& state,
             const std::vector<store::Head>& heads, std::vector<Standing>& standings) {
    if (!producer_ && !is_fenced_) Connect();
    if (is_fenced_) {
      throw Error("another Caravan has taken over " + label(), "run just one for each target");
    }
    FindTopics(standings);
    Stamp stamp{.version = state.version, .time = state.time};
    std::map<std::string, Marker> sent;
    for (size_t i = 0; i < heads.size(); ++i) {
      const store::Head& head = heads[i];
      const std::string& topic = standings[i].table;
      const Marker* const before = MarkerOf(store, head);
      if (before != nullptr && before->table == head.table && before->version == head.version)
        continue;
      standings[i].action = before == nullptr ? "create" : "apply";
      if (options_.dry_run) continue;
      Marker& marker = sent[head.name.label()] = {
          store.id(), head.table, head.version, store.EntryOf(head).commit, {}, TopicId(topic)};
      Publisher publisher(store, head, *producer_, topic, stamp, job_);
      marker.key = publisher.Publish(before);
      standings[i].rows = publisher.rows();
      SendMarker(*producer_, marker_topic_, head.name.label(), marker);
    }
    if (!sent.empty()) producer_->Commit();
    for (auto& [name, marker] : sent) markers_.tables[name] = std::move(marker);
  }

  KafkaTargetOptions options_;
  kafka::Access access_;
  Job& job_;
  std::string marker_topic_;
  std::string id_ = RandomId();
  std::optional<kafka::Cluster> cluster_;
  std::optional<kafka::Producer> producer_;
  Markers markers_;
  std::map<std::string, std::string> topic_ids_;
  bool has_applied_ = false;
  bool is_fenced_ = false;
};

}  // namespace

std::unique_ptr<follow::Target> OpenKafkaTarget(const std::string& url, KafkaTargetOptions options,
                                                Job& job) {
  return std::make_unique<KafkaTarget>(url, std::move(options), job);
}

}  // namespace caravan::replicate
