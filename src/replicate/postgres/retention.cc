#include "replicate/postgres/retention.h"

#include <nlohmann/json.hpp>

#include "pg/url.h"
#include "replicate/postgres/slot.h"

namespace caravan::replicate::wal {
namespace {

std::string PathOf(const std::string& slot) { return "sources/" + slot + ".json"; }

}  // namespace

void RecordRetention(const store::Store& store, const Retention& retention) {
  const nlohmann::json json{{"source", retention.source},
                            {"bytes", retention.bytes},
                            {"measured", retention.measured.time_since_epoch().count()}};
  store.folder().Overwrite(PathOf(retention.slot), json.dump());
}

void ForgetRetention(const store::Store& store, const std::string& slot) {
  store.folder().Remove(PathOf(slot));
}

std::vector<Retention> ListRetention(const store::Store& store, const std::string& source,
                                     Job& job) {
  std::optional<pg::Connection> session;
  if (!source.empty()) session.emplace(pg::Address{source}, job.stop_token());
  std::vector<Retention> retentions;
  for (const auto& [name, stream] : store.state().streams) {
    if (!IsPostgresStream(name)) continue;
    const std::string slot = Position::Unpack(stream.position).slot;
    if (const auto live = session ? FindSlot(*session, slot) : std::nullopt) {
      retentions.push_back({slot, pg::DescribeUrl(source), live->retained, Now()});
    } else if (const auto text = store.folder().Read(PathOf(slot))) {
      const auto json = nlohmann::json::parse(*text);
      retentions.push_back({slot, json.at("source"), json.at("bytes"),
                            Time(std::chrono::microseconds(json.at("measured").get<int64_t>()))});
    }
  }
  return retentions;
}

}  // namespace caravan::replicate::wal
