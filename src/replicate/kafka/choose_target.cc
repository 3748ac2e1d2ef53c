#include "replicate/kafka/choose_target.h"

#include "kafka/address.h"
#include "pg/url.h"
#include "replicate/kafka/base_target.h"
#include "replicate/kafka/target.h"

namespace caravan::replicate {

OpenTarget ChooseTarget(const std::string& place, const std::string& source,
                        const follow::DatabaseOptions& database, const KafkaOptions& kafka) {
  if (place == source && database.into_schema.empty()) {
    throw Error(ErrorKind::kUsage, "the source cannot be a target too");
  }
  if (kafka::IsKafkaUrl(place)) {
    return [place, config = kafka.config](const std::string& stream, Job& job) {
      return OpenKafkaTarget(place, {.config = config, .stream = stream}, job);
    };
  }
  if (!pg::IsDatabaseUrl(place)) {
    throw Error(ErrorKind::kUsage, Excerpt(place) + " is not a database",
                "a folder to capture into goes after --store");
  }
  return [place, database, is_base = place == kafka.base](const std::string& stream, Job& job) {
    follow::DatabaseOptions options = database;
    options.stream = stream;
    return is_base ? OpenBaseAsTarget(place, std::move(options), job)
                   : follow::OpenDatabase(place, std::move(options), job);
  };
}

}  // namespace caravan::replicate
