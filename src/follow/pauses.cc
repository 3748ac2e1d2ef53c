#include "follow/pauses.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "follow/link.h"
#include "pg/url.h"
#include "store/checksum.h"
#include "store/targets.h"

namespace caravan::follow {
namespace {

using warehouse::Marker;

/// Has a file for each pause: `TARGET.TABLE`, either of which may be `all`.
constexpr std::string_view kFolder = "pauses/";

std::string KeyOf(const std::string& target) {
  return target.empty() ? "all" : store::Checksum::Of(target);
}

std::vector<std::pair<std::string, std::string>> ListPauses(const store::Store& store) {
  std::vector<std::pair<std::string, std::string>> pauses;
  for (const auto& file : store.folder().List(std::string(kFolder), "")) {
    const std::string name = file.name.substr(kFolder.size());
    const size_t dot = name.find('.');
    if (dot != std::string::npos) pauses.emplace_back(name.substr(0, dot), name.substr(dot + 1));
  }
  return pauses;
}

std::vector<std::string> SetInStore(const store::Store& store, const std::string& target,
                                    const std::vector<std::string>& tables, bool paused) {
  std::vector<std::string> names;
  std::set<std::string> ids;
  if (!tables.empty()) {
    for (const store::Head& head : store::Choose(store.state(), tables, {})) {
      names.push_back(head.name.label());
      ids.insert(head.table);
    }
  }
  const auto path = [](const std::string& key, const std::string& id) {
    return fmt::format("{}{}.{}", kFolder, key, id);
  };
  if (paused) {
    for (const std::string& id : tables.empty() ? std::set<std::string>{"all"} : ids) {
      store.folder().Overwrite(path(KeyOf(target), id), FormatTime(Now()) + '\n');
    }
    return names;
  }
  for (const auto& [key, id] : ListPauses(store)) {
    if ((target.empty() || key == KeyOf(target)) && (tables.empty() || ids.contains(id))) {
      store.folder().Remove(path(key, id));
    }
  }
  return names;
}

std::vector<std::string> SetInDatabase(const store::Store& store, const std::string& url,
                                       const std::vector<std::string>& tables, bool paused,
                                       Job& job) {
  const Link link(url, job);
  if (tables.empty()) link.replica->SetPaused(store.id(), paused);
  std::vector<Marker> markers = link.replica->Markers();
  std::erase_if(markers, [&](const Marker& marker) { return marker.store != store.id(); });
  std::vector<TablePattern> patterns;
  const auto is_named = [](const TablePattern& pattern, const Marker& marker) {
    return pattern.Matches(marker.source_name) || pattern.Matches(marker.table);
  };
  for (const std::string& text : tables) {
    if (std::ranges::none_of(markers, std::bind_front(is_named, patterns.emplace_back(text)))) {
      throw Error(fmt::format("{} has no table {} from this store", pg::DescribeUrl(url), text));
    }
  }
  std::vector<std::string> names;
  std::vector<Marker> changed;
  for (Marker& marker : markers) {
    const bool is_picked =
        MatchesAny(patterns, marker.source_name) || MatchesAny(patterns, marker.table);
    const bool is_stopped = marker.stop != Marker::Stop::kNone || marker.held;
    if (marker.stop == Marker::Stop::kFed || !(tables.empty() ? is_stopped && !paused : is_picked))
      continue;
    marker.stop = paused ? Marker::Stop::kPaused : Marker::Stop::kNone;
    if (!paused) marker.held = false;
    if (!tables.empty()) names.push_back(marker.table.label());
    changed.push_back(std::move(marker));
  }
  link.replica->Annotate(changed, true);
  return names;
}

}  // namespace

Window::Window(const std::string& text) : text_(text) {
  static const std::regex form(
      R"(([01]?\d|2[0-3]):([0-5]\d)-([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)(?:[ @]+(\S+))?)");
  std::smatch parts;
  const auto time = [&](int at) {
    return std::chrono::minutes(std::stoi(parts[at]) * 60 + std::stoi(parts[at + 1]));
  };
  if (!std::regex_match(text, parts, form) || time(1) == time(3)) {
    throw Error(ErrorKind::kUsage, fmt::format("--pause: {} is not a window", Excerpt(text)),
                "write 01:00-06:00, or '22:00-02:00 Europe/Berlin'");
  }
  start_ = time(1);
  end_ = time(3);
  try {
    if (parts[5].matched) zone_ = std::chrono::locate_zone(parts[5].str());
  } catch (const std::runtime_error&) {
    throw Error(ErrorKind::kUsage,
                fmt::format("--pause: there is no time zone {}", Excerpt(parts[5].str())),
                "name one such as Europe/Berlin or UTC");
  }
}

bool Window::Contains(Time time) const {
  const Time local = zone_ == nullptr ? time : time + zone_->get_info(time).offset;
  const auto of_day = local - std::chrono::floor<std::chrono::days>(local);
  return start_ < end_ ? of_day >= start_ && of_day < end_ : of_day >= start_ || of_day < end_;
}

StoredPause ReadPause(const store::Store& store, const std::string& target) {
  StoredPause pause;
  for (const auto& [key, id] : ListPauses(store)) {
    if (key != KeyOf({}) && key != KeyOf(target)) continue;
    pause.all = pause.all || id == "all";
    if (id != "all") pause.tables.insert(id);
  }
  return pause;
}

std::vector<std::string> SetPaused(const store::Store& store, const std::string& target,
                                   const std::vector<std::string>& tables, bool paused, Job& job) {
  if (pg::IsDatabaseUrl(target)) {
    auto names = SetInDatabase(store, target, tables, paused, job);
    const StoredPause stored = ReadPause(store, {});
    if (!paused && (stored.all || !stored.tables.empty())) {
      job.Note("a pause of all targets still holds, until `caravan resume STORE`");
    }
    return names;
  }
  if (!target.empty() &&
      std::ranges::count(store::ListTargets(store), target, &store::Registration::target) == 0) {
    throw Error(fmt::format("no such target follows {}", store.label()),
                "`caravan status STORE` lists them");
  }
  return SetInStore(store, target, tables, paused);
}

}  // namespace caravan::follow
