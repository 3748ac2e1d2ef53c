#include "replicate/postgres/position.h"

#include <nlohmann/json.hpp>

namespace caravan::replicate::wal {
namespace {

constexpr std::string_view kPrefix = "postgresql/";

}  // namespace

Position Position::Unpack(const std::string& text) {
  if (text.empty()) return {};
  const auto json = nlohmann::json::parse(text);
  return {.history = {json.at("system"), json.at("timeline"), json.at("database")},
          .slot = json.at("slot"),
          .publication = json.at("publication"),
          .lsn = pg::ParseLsn(json.at("lsn")),
          .is_making_slot = json.at("making_slot"),
          .stale = json.at("stale")};
}

std::string Position::Pack() const {
  const nlohmann::json json{{"system", history.system},      {"timeline", history.timeline},
                            {"database", history.database},  {"slot", slot},
                            {"publication", publication},    {"lsn", pg::FormatLsn(lsn)},
                            {"making_slot", is_making_slot}, {"stale", stale}};
  return json.dump();
}

std::string StreamOf(const std::string& slot) { return std::string(kPrefix) + slot; }

bool IsPostgresStream(const std::string& stream) { return stream.starts_with(kPrefix); }

}  // namespace caravan::replicate::wal
