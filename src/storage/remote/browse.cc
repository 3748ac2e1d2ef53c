#include <fmt/format.h>

#include <ranges>
#include <set>

#include "core/job.h"
#include "storage/posix.h"
#include "storage/remote/places.h"

namespace caravan::storage::remote {
namespace {

Entry EntryOf(std::string url, const Object& object) {
  if (object.is_folder) return {std::move(url), Shape::kFolder};
  return {std::move(url), Shape::kFile, object.size, object.version};
}

}  // namespace

Entry Inspect(const std::string& url, const std::stop_token& stop) {
  const Url place = Url::Parse(url);
  const Remote remote(place, stop);
  // On S3 a file and a folder may have one name. The last slash then tells which is meant.
  if (remote.has_folders() || !(url.ends_with('/') || place.key.empty())) {
    if (const auto object = remote.Stat(place.key)) return EntryOf(url, *object);
  }
  const bool is_folder = !remote.has_folders() && remote.HasFolder(place.key);
  return {url, is_folder ? Shape::kFolder : Shape::kNothing};
}

Contents Children(const std::string& url, const std::stop_token& stop) {
  ThrowIfStopped(stop);
  const Url place = Url::Parse(url);
  Contents contents;
  for (const Object& object : Remote(place, stop).Children(place.key)) {
    if (object.name.starts_with('.')) {
      contents.hidden.push_back(object.name);
    } else {
      contents.entries.push_back(
          EntryOf(url + (url.ends_with('/') ? "" : "/") + object.name, object));
    }
  }
  return contents;
}

std::vector<std::string> List(const std::string& url, const std::stop_token& stop) {
  const Url place = Url::Parse(url);
  std::set<std::string> names;
  for (const Object& object : Remote(place, stop).Descendants(place.key)) {
    if (object.name == kPublishingMarker) continue;
    names.insert(object.name + (object.is_folder ? "/" : ""));
    for (auto above = ParentKey(object.name); !above.empty(); above = ParentKey(above)) {
      names.insert(above + '/');
    }
  }
  return {names.begin(), names.end()};
}

std::optional<std::string> FindAbove(const std::string& url, std::string_view name,
                                     const std::stop_token& stop) {
  const Url place = Url::Parse(url);
  const Remote remote(place, stop);
  for (std::string folder = place.key;; folder = ParentKey(folder)) {
    try {
      if (remote.Stat(JoinKeys(folder, name))) return remote.Label(folder);
    } catch (const Denied&) {
      return std::nullopt;  // This user's rights end here.
    }
    if (folder.empty()) return std::nullopt;
  }
}

Download Locate(Entry file, const std::stop_token& stop) {
  if (file.version.empty()) file = Inspect(file.path, stop);
  if (file.shape != Shape::kFile) {
    Fail("read", file.path, file.shape == Shape::kFolder ? EISDIR : ENOENT);
  }
  const Url place = Url::Parse(file.path);
  return {Remote(place, stop), place.key, file.size, file.version};
}

}  // namespace caravan::storage::remote
