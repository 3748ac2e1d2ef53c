#include "archive/properties.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "delta/state.h"

namespace caravan::archive {
namespace {

using nlohmann::json;

constexpr const char* kSettingsProperty = "caravan.settings";

}  // namespace

Settings ReadSettings(const delta::Strings& properties) {
  try {
    const json it = json::parse(properties.at(kSettingsProperty));
    if (!it.at("min_keep_us").is_number_integer()) throw Error("min_keep_us is not an integer");
    return {it.at("cluster_id"),
            it.at("topic"),
            it.at("topic_id"),
            it.at("format"),
            it.at("filter"),
            it.at("time_field"),
            it.at("source"),
            it.at("sort_by"),
            std::chrono::microseconds(it.at("min_keep_us").get<int64_t>())};
  } catch (const std::exception& error) {
    throw delta::Damage(
        fmt::format("the table property {} is damaged: {}", kSettingsProperty, error.what()));
  }
}

void WriteSettings(const Settings& settings, delta::Strings& properties) {
  const json it = {{"cluster_id", settings.cluster_id},
                   {"topic", settings.topic},
                   {"topic_id", settings.topic_id},
                   {"format", settings.format},
                   {"filter", settings.filter},
                   {"time_field", settings.time_field},
                   {"source", settings.source},
                   {"sort_by", settings.sort_by},
                   {"min_keep_us", settings.min_keep.count()}};
  try {
    properties[kSettingsProperty] = it.dump();
  } catch (const json::type_error&) {
    throw Error(ErrorKind::kUsage, "the filter and the names of fields must be UTF-8");
  }
}

Settings Adopt(Settings stored, const Settings& wanted, const std::string& label) {
  const auto require = [&](std::string_view what, const std::string& was, const std::string& is,
                           const char* hint) {
    const auto show = [](const std::string& value) {
      return value.empty() ? "none" : '"' + value + '"';
    };
    if (was != is)
      throw Error(
          fmt::format("{} was made with another {}: {}, not {}", label, what, show(was), show(is)),
          hint);
  };
  const auto joined = [](const Settings& settings) {
    return fmt::to_string(fmt::join(settings.filter, " "));
  };
  constexpr const char* kOtherOffsets =
      "its offsets mean nothing here; archive this topic into a new folder";
  constexpr const char* kOtherRows = "give the same options as then, or archive into a new folder";
  require("topic", stored.topic, wanted.topic, kOtherOffsets);
  require("Kafka cluster", stored.cluster_id, wanted.cluster_id, kOtherOffsets);
  require("topic id", stored.topic_id, wanted.topic_id,
          "the topic was deleted and made again; archive it into a new folder");
  require("--format", stored.format, wanted.format, kOtherRows);
  require("filter", joined(stored), joined(wanted), kOtherRows);
  require("--time-field", stored.time_field, wanted.time_field, kOtherRows);
  if (wanted.min_keep.count() > 0 && wanted.min_keep < stored.min_keep) {
    throw Error(fmt::format("{} was made with --min-keep {}, which cannot be shortened", label,
                            FormatKeep(stored.min_keep)));
  }
  stored.min_keep = std::max(stored.min_keep, wanted.min_keep);
  if (!wanted.source.empty()) stored.source = wanted.source;
  if (!wanted.sort_by.empty()) stored.sort_by = wanted.sort_by;
  return stored;
}

std::string FormatKeep(std::chrono::microseconds keep) {
  const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(keep).count();
  for (const auto& [unit, length] :
       {std::pair<const char*, int>("y", 366 * 86400), {"d", 86400}, {"h", 3600}, {"min", 60}}) {
    if (seconds > 0 && seconds % length == 0) return fmt::format("{}{}", seconds / length, unit);
  }
  return fmt::format("{}s", seconds);
}

}  // namespace caravan::archive
