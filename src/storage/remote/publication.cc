#include "storage/remote/publication.h"

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <nlohmann/json.hpp>
#include <ranges>
#include <span>

#include "core/names.h"
#include "storage/settings.h"
#include "storage/storage.h"

namespace caravan::storage {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Draft, key, id, identity, parts)

namespace {

using namespace std::chrono_literals;

constexpr size_t kAtOnce = 16;

std::string Describe(const std::vector<Draft>& drafts, const std::vector<std::string>& old) {
  return nlohmann::json{{"run", RandomId()}, {"add", drafts}, {"remove", old}}.dump();
}

/// Calls `work` on each item, several at once, and `check` before each few.
template <typename Item, typename Work>
void ForEach(const std::vector<Item>& items, const std::function<void()>& check, Work work) {
  for (size_t first = 0; first < items.size(); first += kAtOnce) {
    check();
    std::vector<std::future<void>> running;
    for (const Item& item : std::span(items).subspan(first) | std::views::take(kAtOnce)) {
      running.push_back(std::async(std::launch::async, work, std::cref(item)));
    }
    for (auto& one : running) one.get();
  }
}

}  // namespace

Publication::Publication(Remote remote, std::string folder, bool replaces_all)
    : remote_(std::move(remote)),
      folder_(std::move(folder)),
      marker_(JoinKeys(folder_, kPublishingMarker)) {
  const std::string nothing_yet = Describe({}, {});
  while (!remote_.Put(marker_, Payload::Of(nothing_yet), Intent::kCreate, folder_)) {
    const auto other = AwaitOther();
    if (!other) continue;
    if (const Remains remains = FinishOther(*other); remains != Remains::kBroken) {
      remote_.Remove(marker_);
      if (replaces_all || remains == Remains::kNothing) continue;
      throw Error(fmt::format("an earlier copy to {} was cut off while it published, and has now "
                              "been finished; this one published nothing",
                              remote_.Label(folder_)),
                  "look at the folder, and run this again only if its rows are still missing");
    }
    if (!replaces_all) {
      throw Error(fmt::format("{} holds only part of an earlier copy, whose other uploads are gone",
                              remote_.Label(folder_)),
                  "write it anew with --mode replace");
    }
    is_harmless_ = false;
    return;
  }
}

Publication::~Publication() {
  if (is_harmless_) IfPossible([this] { remote_.With({}).Remove(marker_); });
}

std::optional<Object> Publication::AwaitOther() const {
  std::string version;
  auto since = std::chrono::steady_clock::now();
  while (auto marker = remote_.Stat(marker_)) {
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(version, marker->version) != marker->version) since = now;
    if (now - since > ProcessSettings().timeout) return marker;
    Pause(200ms, remote_.stop());
  }
  return std::nullopt;
}

Publication::Remains Publication::FinishOther(const Object& marker) const {
  std::vector<Draft> drafts;
  std::vector<std::string> old;
  try {
    const auto record =
        nlohmann::json::parse(remote_.Read(marker_, {0, marker.size, marker.version}));
    record.at("add").get_to(drafts);
    record.at("remove").get_to(old);
  } catch (const nlohmann::json::exception&) {
    return Remains::kBroken;
  }
  if (drafts.empty() && old.empty()) return Remains::kNothing;
  // A marker that was copied here from another folder must not touch that one.
  const auto is_inside = [&](const std::string& key) {
    return (folder_.empty() || key.starts_with(folder_ + '/')) &&
           key.find("/../") == std::string::npos;
  };
  const bool is_finished = std::ranges::all_of(old, is_inside) &&
                           std::ranges::all_of(drafts, is_inside, &Draft::key) &&
                           Carry(drafts, old, marker.version);
  return is_finished ? Remains::kFinished : Remains::kBroken;
}

bool Publication::Carry(const std::vector<Draft>& drafts, const std::vector<std::string>& old,
                        const std::string& marker_version) const {
  // A run that was only slow must not go on once another has taken it for dead.
  const auto require_marker = [&] {
    const auto marker = remote_.Stat(marker_);
    if (marker && marker->version == marker_version) return;
    throw Error(fmt::format("another run has taken over {}", remote_.Label(folder_)));
  };
  std::atomic<bool> is_whole = true;
  ForEach(drafts, require_marker, [&](const Draft& draft) {
    if (remote_.Complete(draft, Intent::kScratch) != Landing::kDone) is_whole = false;
  });
  if (!is_whole) return false;
  ForEach(old, require_marker, [&](const std::string& key) { remote_.Remove(key); });
  require_marker();
  return true;
}

void Publication::Apply(const std::vector<Draft>& drafts, const std::vector<std::string>& old) {
  const std::string record = Describe(drafts, old);
  remote_ = remote_.With({});
  is_harmless_ = false;
  try {
    remote_.Put(marker_, Payload::Of(record), Intent::kScratch, folder_);
    if (!Carry(drafts, old, remote_.Stat(marker_).value_or(Object()).version)) {
      throw Error("an upload vanished before it was complete");
    }
    remote_.Remove(marker_);
  } catch (const Error& error) {
    throw Error(ErrorKind::kOutcomeUnknown,
                fmt::format("{} may be half published: {}", remote_.Label(folder_), error.what()),
                fmt::format("if it holds {}, run this again to finish it", kPublishingMarker));
  }
}

}  // namespace caravan::storage
