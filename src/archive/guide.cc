#include "archive/guide.h"

#include <nlohmann/json.hpp>

#include "store/checksum.h"

namespace caravan::archive {
namespace {

using nlohmann::json;

constexpr size_t kChecksumDigits = 32;

}  // namespace

std::string Guide::Encode() const {
  json listed = json::array();
  for (const auto& [bounds, bytes] : groups) {
    listed.push_back(bounds ? json{bytes, bounds->min, bounds->max} : json::array({bytes}));
  }
  const std::string text = json{
      {"column", column},
      {"head", head_bytes},
      {"counts", counts_bytes},
      {"groups", listed}}.dump();
  return store::Checksum::Of(text) + text;
}

std::optional<Guide> Guide::Decode(std::string_view bytes) {
  const std::string_view text = bytes.substr(std::min(bytes.size(), kChecksumDigits));
  if (!bytes.starts_with(store::Checksum::Of(text))) return std::nullopt;
  const json it = json::parse(text);
  Guide guide{it.at("column"), it.at("head"), it.at("counts")};
  for (const json& group : it.at("groups")) {
    guide.groups.push_back({.footer_bytes = group.at(0)});
    if (group.size() > 1) guide.groups.back().bounds = {group.at(1), group.at(2)};
  }
  return guide;
}

}  // namespace caravan::archive
