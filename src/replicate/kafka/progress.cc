#include "replicate/kafka/progress.h"

#include <nlohmann/json.hpp>

#include "replicate/capture.h"

namespace caravan::kafka {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bookmark, next, leader_epoch)
}

namespace caravan::replicate {

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): the library's name.
void to_json(nlohmann::json& json, const SourcePosition& position) {
  if (!position.exists()) return;
  json = {position.grain, position.major, position.minor, position.transaction, position.time};
}

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): the library's name.
void from_json(const nlohmann::json& json, SourcePosition& position) {
  if (json.is_null()) return;
  position = {json.at(0), json.at(1), json.at(2), json.at(3), json.at(4)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PartitionProgress, bookmark, deleted_key,
                                                overlap_end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TopicProgress, id, partitions, grown)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Watermark, position, digests, replayed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableProgress, source, topic, key, gone, phase,
                                                has_base, overlaps, base_time, marks, latest, floor,
                                                moved, old_key, old_key_position, lone_new_key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KafkaProgress, cluster, topics, tables, ignored, losses)

KafkaProgress KafkaProgress::Parse(const std::string& json) {
  try {
    return json.empty() ? KafkaProgress() : nlohmann::json::parse(json).get<KafkaProgress>();
  } catch (const nlohmann::json::exception& error) {
    throw Refusal(std::string("the store's Kafka offsets cannot be read: ") + error.what());
  }
}

std::string KafkaProgress::Write() const { return nlohmann::json(*this).dump(); }

}  // namespace caravan::replicate
