#include <arrow/util/uri.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "core/names.h"
#include "storage/remote/backend.h"
#include "storage/remote/name_nodes.h"

namespace caravan::storage {
namespace {

using arrow::util::UriEscape;
using nlohmann::json;

Object ObjectOf(const json& status) {
  Object object{.name = status.at("pathSuffix"),
                .is_folder = status.at("type") == "DIRECTORY",
                .size = status.at("length"),
                .identity = status.at("fileId").dump()};
  const int64_t modified = status.at("modificationTime");
  object.modified = Time(std::chrono::milliseconds(modified));
  object.version = fmt::format("{}-{}-{}", object.identity, object.size, modified);
  return object;
}

/// A name that comes before every entry that is, or holds, a path after `after`.
std::string StartBefore(const std::string& after) {
  std::string start(after.begin(),
                    std::ranges::find_if(after, [](signed char c) { return c <= '/'; }));
  if (!start.empty()) start.pop_back();
  return start;
}

/// A draft is a hidden file for each part. Sealing joins them, and completing renames the whole.
class WebHdfs final : public Backend {
 public:
  explicit WebHdfs(const Url& url) : nodes_(url) {}

  [[nodiscard]] bool has_folders() const override { return true; }
  [[nodiscard]] int64_t usual_part_bytes() const override { return 512 << 20; }

  std::optional<Object> Stat(Attempt& attempt, const std::string& key) override {
    const auto status = Status(attempt, key);
    return status ? std::optional(ObjectOf(*status)) : std::nullopt;
  }

  Page List(Attempt& attempt, const ListRequest& request) override {
    const std::string start = request.page.empty() ? StartBefore(request.after) : request.page;
    const HdfsReply reply =
        nodes_.Ask(attempt, "GET", request.folder,
                   "op=LISTSTATUS_BATCH" + Clause("&startAfter={}", UriEscape(start)));
    Page page;
    if (reply.is_missing()) return page;
    const json listing = reply.Member("DirectoryListing");
    for (const json& status : listing.at("partialListing").at("FileStatuses").at("FileStatus")) {
      page.objects.push_back(ObjectOf(status));
    }
    if (listing.at("remainingEntries") != 0)
      page.next = page.objects.at(page.objects.size() - 1).name;
    return page;
  }

  std::optional<std::string> Get(Attempt& attempt, const std::string& key,
                                 const std::optional<Range>& range) override {
    HdfsReply reply = nodes_.Transfer(
        attempt, key,
        range ? fmt::format("op=OPEN&offset={}&length={}", range->offset, range->length)
              : "op=OPEN");
    if (reply.is_missing()) return std::nullopt;
    // No request can name a version. If it is still there afterwards, it was the one that was read.
    if (range && Stat(attempt, key).value_or(Object()).version != range->version)
      return std::nullopt;
    reply.Require();
    return std::move(reply.http.body);
  }

  void Remove(Attempt& attempt, const std::string& key) override {
    const HdfsReply reply = nodes_.Ask(attempt, "DELETE", key, "op=DELETE&recursive=false");
    if (reply.exception != "PathIsNotEmptyDirectoryException") reply.Require();
  }

  Draft Begin(Attempt& /*attempt*/, const std::string& key, const std::string& scratch,
              bool many_parts) override {
    // The request that joins parts separates their paths with commas.
    const size_t comma = many_parts ? scratch.find(',') : std::string::npos;
    const std::string folder =
        comma == std::string::npos ? scratch : ParentKey(scratch.substr(0, comma));
    return {key, JoinKeys(folder, std::string(kHiddenPrefix) + RandomId())};
  }

  /// Each try has a name of its own. So none waits for the lease of one that was cut, and one
  /// that arrives late spoils nothing.
  std::string SendPart(Attempt& attempt, const std::string& /*key*/, const std::string& id,
                       int number, const Payload& payload) override {
    std::string part = fmt::format("{}-{}-{}", id, number, RandomId().substr(0, 8));
    try {
      // Unasked, DataNodes close a block without syncing it.
      const std::string create = "op=CREATE&overwrite=false&createflag=create,sync_block";
      nodes_.Transfer(attempt, part, create, &payload).Require();
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex_);
      failed_parts_.emplace(id, part);
      throw;
    }
    return part;
  }

  void Seal(Attempt& attempt, Draft& draft) override {
    constexpr ptrdiff_t kPartsAtOnce = 16;  // They must fit in a URL.
    RemoveFailedParts(attempt, draft);
    for (auto& parts = draft.parts; parts.size() > 1;) {
      const auto next = parts | std::views::drop(1) | std::views::take(kPartsAtOnce);
      const HdfsReply reply =
          nodes_.Ask(attempt, "POST", parts.front(),
                     fmt::format("op=CONCAT&sources={}",
                                 fmt::join(next | std::views::transform(EncodePath), ",")));
      if (reply.Mentions("encryption zone")) {
        throw Error(reply.message, "keep each file within --storage-part-size, or raise that");
      }
      // They are also missing if an earlier try joined them. The size will tell.
      if (!reply.is_missing()) reply.Require();
      parts.erase(parts.begin() + 1, parts.begin() + 1 + std::ssize(next));
    }
    const Object whole = Stat(attempt, draft.parts.front()).value_or(Object{.size = -1});
    if (whole.size < 0) throw Error("another program removed its unfinished file");
    if (whole.size != draft.size) {
      throw Error(fmt::format("the server holds {} of its {} bytes", whole.size, draft.size));
    }
    draft.identity = whole.identity;
  }

  Landing Complete(Attempt& attempt, const Draft& draft, bool replace) override {
    const std::string& hidden = draft.parts.at(0);
    // With no option at all, a folder at the destination would take the file in.
    const auto rename = [&] {
      return nodes_.Ask(attempt, "PUT", hidden,
                        fmt::format("op=RENAME&destination={}&renameoptions={}",
                                    EncodePath(draft.key), replace ? "OVERWRITE" : "NONE"));
    };
    HdfsReply reply = rename();
    if (reply.is_missing()) {
      if (!Stat(attempt, hidden)) return Landing::kGone;
      MakeFolder(attempt, ParentKey(draft.key));
      reply = rename();
      if (reply.is_missing()) throw Transient(reply.message, /*answered=*/true);
    }
    if (reply.exception == "FileAlreadyExistsException" ||
        (reply.exception == "IOException" &&
         (reply.Mentions("is not empty") || reply.Mentions("must both be directories")))) {
      return Landing::kTaken;
    }
    reply.Require();
    // A gateway may ignore the option, and answer in the old way.
    const bool is_done = reply.http.body.empty() || reply.Member("boolean") == true;
    if (is_done) return Landing::kDone;
    return Stat(attempt, draft.key) ? Landing::kTaken : Landing::kGone;
  }

  void Abandon(Attempt& attempt, const Draft& draft) override {
    RemoveFailedParts(attempt, draft);
    for (const std::string& part : draft.parts) Remove(attempt, part);
  }

  void MakeFolder(Attempt& attempt, const std::string& key) override {
    if (nodes_.Ask(attempt, "PUT", key, "op=MKDIRS").Member("boolean") != true) {
      throw Error("the server did not make the folder");
    }
  }

  void RemoveTree(Attempt& attempt, const std::string& key) override {
    nodes_.Ask(attempt, "DELETE", key, "op=DELETE&recursive=true").Require();
  }

  void CopyAccess(Attempt& attempt, const std::string& from, const std::string& to) override {
    const auto status = Status(attempt, from);
    if (!status) return;
    const auto set = [&](std::string_view operation, const char* name) {
      const std::string value = UriEscape(status->at(name).get<std::string>());
      return nodes_.Ask(attempt, "PUT", to, fmt::format("op={}&{}={}", operation, name, value));
    };
    set("SETPERMISSION", "permission").Require();
    set("SETOWNER", "group");
    set("SETOWNER", "owner");
  }

 private:
  std::optional<json> Status(Attempt& attempt, const std::string& key) {
    const HdfsReply reply = nodes_.Ask(attempt, "GET", key, "op=GETFILESTATUS");
    if (reply.is_missing()) return std::nullopt;
    return std::optional<json>(std::in_place, reply.Member("FileStatus"));
  }

  void RemoveFailedParts(Attempt& attempt, const Draft& draft) {
    while (true) {
      std::unique_lock lock(mutex_);
      const auto failed = failed_parts_.extract(draft.id);
      lock.unlock();
      if (!failed) return;
      Remove(attempt, failed.mapped());
    }
  }

  NameNodes nodes_;
  std::mutex mutex_;
  std::multimap<std::string, std::string> failed_parts_;  // By their draft's id.
};

}  // namespace

std::unique_ptr<Backend> OpenWebHdfs(const Url& url) { return std::make_unique<WebHdfs>(url); }

}  // namespace caravan::storage
