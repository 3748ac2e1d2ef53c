#include "service/config/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include "kafka/address.h"
#include "pg/url.h"
#include "storage/storage.h"
#include "store/compaction.h"

namespace caravan::service {
namespace {

namespace fs = std::filesystem;

bool IsPlain(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  });
}

std::string Settle(const Section& section, std::string_view key, std::string name,
                   const std::vector<PlaceKind>& kinds, const Config& config) {
  if (name.starts_with('@')) name.erase(0, 1);
  const auto place = config.places.find(name);
  if (place == config.places.end()) {
    // What is not a name may be a URL with a password.
    section.Fail(key,
                 IsPlain(name) ? fmt::format("{}: there is no place called {}", key, name)
                               : fmt::format("{} takes a name from [places]", key),
                 fmt::format("[places] has: {}", fmt::join(std::views::keys(config.places), ", ")));
  }
  RequirePlainName(section, key, name);
  const std::string& url = place->second;
  constexpr std::array<std::string_view, 3> kNouns = {"a database", "Kafka", "a folder"};
  const auto noun = [&](PlaceKind kind) { return kNouns.at(static_cast<size_t>(kind)); };
  if (std::ranges::count(kinds, KindOf(url)) == 0) {
    section.Fail(key, fmt::format("{}: {} is {}, and not {}", key, name, noun(KindOf(url)),
                                  fmt::join(kinds | std::views::transform(noun), " or ")));
  }
  if (KindOf(url) == PlaceKind::kFolder && !storage::IsRemote(url) && fs::path(url).is_relative() &&
      !fs::equivalent(section.folder(), fs::current_path())) {
    section.Fail(key,
                 fmt::format("{}: {} is a relative path, which could start at this file's folder "
                             "or at the current one",
                             key, name),
                 "write its whole path in [places]");
  }
  return name;
}

}  // namespace

PlaceKind KindOf(const std::string& url) {
  if (kafka::IsKafkaUrl(url)) return PlaceKind::kKafka;
  return pg::IsDatabaseUrl(url) ? PlaceKind::kDatabase : PlaceKind::kFolder;
}

std::string RequirePlace(const Section& section, std::string_view key,
                         const std::vector<PlaceKind>& kinds, const Config& config) {
  return Settle(section, key, section.Require(key), kinds, config);
}

std::vector<std::string> ReadPlaces(const Section& section, std::string_view key,
                                    const std::vector<PlaceKind>& kinds, const Config& config) {
  std::vector<std::string> names;
  section.Read(key, names);
  std::set<std::string> urls;
  for (std::string& name : names) {
    name = Settle(section, key, name, kinds, config);
    if (!urls.insert(config.places.at(name)).second)
      section.Fail(key, fmt::format("{} has {} twice", key, name));
  }
  return names;
}

void RequirePlainName(const Section& section, std::string_view key, const std::string& name) {
  if (IsPlain(name)) return;
  section.Fail(key, fmt::format("the name {} must be of letters, digits, _ and -", Excerpt(name)));
}

std::vector<TablePattern> ReadPatterns(const Section& section, std::string_view key,
                                       std::vector<std::string>& texts) {
  section.Read(key, texts);
  if (key == "tables" && section.Has(key) && texts.empty())
    section.Fail(key, "tables is empty", R"(name some, or write ["*"])");
  std::vector<TablePattern> patterns;
  section.Blame(key, [&] { patterns = std::vector<TablePattern>(texts.begin(), texts.end()); });
  return patterns;
}

void ReadLimits(const Section& section, Limits& limits) {
  section.Read("jobs", limits.jobs, 1, 256);
  section.ReadSize("memory", limits.memory);
  section.ReadSize("max_rate", limits.max_rate);
}

std::string ClaimShelf(const Section& section, std::string_view key, Shelf::Use use,
                       const std::string& source, Config& config) {
  std::string name = RequirePlace(section, key, {PlaceKind::kFolder}, config);
  for (const auto& [other, shelf] : config.shelves) {
    const bool is_shared =
        other == name && use == Shelf::Use::kMirrors && shelf.use == use && shelf.source == source;
    if (config.places.at(other) != config.places.at(name) || is_shared) continue;
    section.Fail(key, fmt::format("{}: {} is already written to from {}", key, name, shelf.source),
                 "only mirrors of one source can share a folder");
  }
  config.shelves.try_emplace(
      name, Shelf{.use = use, .source = source, .max_chain = store::kDefaultMaxChain});
  return name;
}

}  // namespace caravan::service
