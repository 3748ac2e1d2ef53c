#include "storage/remote/remote.h"

#include <fmt/format.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "core/job.h"
#include "core/names.h"
#include "storage/settings.h"

namespace caravan::storage {
namespace {

bool IsUnpublished(std::string_view name) {
  return name.starts_with(kHiddenPrefix) ||
         name.find(fmt::format("/{}", kHiddenPrefix)) != std::string_view::npos;
}

}  // namespace

struct Remote::Server {
  std::unique_ptr<Backend> backend;
  std::atomic<bool> has_answered = false;
  std::array<std::atomic<bool>, 2> creates_only{};  // Whole files, and those in parts.
};

Remote::Remote(const Url& url, std::stop_token stop) : root_(url.root()), stop_(std::move(stop)) {
  static std::mutex mutex;
  // Never destroyed: at exit, the libraries that they use may be gone first.
  static auto& servers = *new std::map<std::string, Server>;
  const std::scoped_lock lock(mutex);
  server_ = &servers[root_];
  if (!server_->backend) server_->backend = url.scheme == "s3" ? OpenS3(url) : OpenWebHdfs(url);
}

Remote Remote::With(std::stop_token stop) const {
  Remote other = *this;
  other.stop_ = std::move(stop);
  return other;
}

bool Remote::has_folders() const { return server_->backend->has_folders(); }

int64_t Remote::part_bytes() const {
  const int64_t chosen = ProcessSettings().part_bytes;
  return chosen > 0 ? chosen : server_->backend->usual_part_bytes();
}

void Remote::Retry(std::string_view verb, const std::string& key,
                   const std::function<void(Backend&, Attempt&)>& work) const {
  const auto explain = [&](const Error& error) {
    return fmt::format("cannot {} {}: {}", verb, Label(key), error.what());
  };
  try {
    KeepTrying(stop_, server_->has_answered,
               [&](Attempt& attempt) { work(*server_->backend, attempt); });
    server_->has_answered = true;
  } catch (const Denied& error) {
    throw Denied(explain(error), error.hint());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    throw Error(error.kind(), explain(error), error.hint());
  }
}

std::optional<Object> Remote::Stat(const std::string& key) const {
  std::optional<Object> object;
  Retry("look up", key, [&](Backend& at, Attempt& attempt) { object = at.Stat(attempt, key); });
  return object;
}

bool Remote::HasFolder(const std::string& key) const {
  if (!has_folders()) return !List({.folder = key, .just_one = true}).empty() || key.empty();
  const auto object = Stat(key);
  return object && object->is_folder;
}

std::vector<Object> Remote::List(ListRequest request) const {
  std::vector<Object> objects;
  while (true) {
    Page page;
    Retry("list", request.folder,
          [&](Backend& at, Attempt& attempt) { page = at.List(attempt, request); });
    std::ranges::move(page.objects, std::back_inserter(objects));
    if (page.next.empty() || (request.just_one && !objects.empty())) return objects;
    request.page = std::move(page.next);
    ThrowIfStopped(stop_);
  }
}

std::vector<Object> Remote::Children(const std::string& folder) const {
  std::vector<Object> objects = List({.folder = folder});
  std::erase_if(objects, [](const Object& object) { return object.name.empty(); });
  return objects;
}

std::vector<Object> Remote::Descendants(const std::string& folder, const std::string& after) const {
  std::vector<Object> objects;
  for (Object& object : List({.folder = folder, .deep = !has_folders(), .after = after})) {
    if (object.name.empty() || IsUnpublished(object.name)) continue;
    if (object.is_folder && has_folders()) {
      ThrowIfStopped(stop_);
      const std::string prefix = object.name + '/';
      for (Object& below :
           Descendants(JoinKeys(folder, object.name),
                       after.starts_with(prefix) ? after.substr(prefix.size()) : "")) {
        below.name.insert(0, prefix);
        objects.push_back(std::move(below));
      }
    }
    objects.push_back(std::move(object));
  }
  return objects;
}

std::optional<std::string> Remote::Read(const std::string& key) const {
  std::optional<std::string> bytes;
  Retry("read", key, [&](Backend& at, Attempt& attempt) { bytes = at.Get(attempt, key, {}); });
  return bytes;
}

std::string Remote::Read(const std::string& key, const Range& range) const {
  ThrowIfStopped(stop_);
  std::string bytes;
  if (range.length == 0) return bytes;
  Retry("read", key, [&](Backend& at, Attempt& attempt) {
    auto got = at.Get(attempt, key, range);
    if (!got) throw Error("it was changed or removed while it was being read", "run this again");
    if (std::ssize(*got) != range.length) {
      throw Transient(fmt::format("got {} bytes in place of {}", got->size(), range.length), true);
    }
    bytes = std::move(*got);
  });
  return bytes;
}

void Remote::Remove(const std::string& key) const {
  Retry("remove", key, [&](Backend& at, Attempt& attempt) { at.Remove(attempt, key); });
}

Landing Remote::Land(const std::string& key, const std::string& identity, Intent intent,
                     const std::function<Landing(Backend&, Attempt&)>& work) const {
  Landing landing{};
  bool in_doubt = false;
  try {
    Retry("write", key, [&](Backend& at, Attempt& attempt) {
      const bool was_in_doubt = std::exchange(in_doubt, true);
      try {
        landing = work(at, attempt);
      } catch (const Error&) {
        in_doubt = was_in_doubt;  // This try, at least, was refused.
        throw;
      }
      if (landing == Landing::kDone) return;
      // What is in the way may be an earlier try whose reply was lost.
      const auto there = at.Stat(attempt, key);
      if (there && there->identity == identity) landing = Landing::kDone;
    });
  } catch (const Error& error) {
    if (!in_doubt || intent == Intent::kScratch) throw;
    throw Error(ErrorKind::kOutcomeUnknown,
                fmt::format("{} may or may not have been written: {}", Label(key), error.what()),
                "check it before running this again");
  }
  return landing;
}

bool Remote::Put(const std::string& key, const Payload& payload, Intent intent,
                 const std::string& scratch) const {
  if (has_folders()) return PutAsDraft(key, payload, intent, scratch);
  if (intent == Intent::kCreate) RequireCreateOnly(scratch, /*in_parts=*/false);
  return PutWhole(key, payload, intent);
}

bool Remote::PutWhole(const std::string& key, const Payload& payload, Intent intent) const {
  const std::string identity = RandomId();
  return Land(key, identity, intent, [&](Backend& at, Attempt& attempt) {
           return at.Put(attempt, key, payload, identity, intent != Intent::kCreate);
         }) == Landing::kDone;
}

bool Remote::PutAsDraft(const std::string& key, const Payload& payload, Intent intent,
                        const std::string& scratch) const {
  Draft draft = Begin(key, scratch, /*many_parts=*/false);
  try {
    draft.parts = {SendPart(key, draft.id, 1, payload)};
    draft.size = payload.size;
    Seal(draft);
    if (Commit(draft, intent)) return true;
  } catch (const Error&) {
    Abandon(draft);
    throw;
  }
  Abandon(draft);
  return false;
}

Draft Remote::Begin(const std::string& key, const std::string& scratch, bool many_parts) const {
  Draft draft;
  Retry("write", key, [&](Backend& at, Attempt& attempt) {
    draft = at.Begin(attempt, key, scratch, many_parts);
  });
  return draft;
}

std::string Remote::SendPart(const std::string& key, const std::string& id, int number,
                             const Payload& payload) const {
  std::string receipt;
  Retry("write", key, [&](Backend& at, Attempt& attempt) {
    receipt = at.SendPart(attempt, key, id, number, payload);
  });
  return receipt;
}

void Remote::Seal(Draft& draft) const {
  Retry("write", draft.key, [&](Backend& at, Attempt& attempt) { at.Seal(attempt, draft); });
}

Landing Remote::Complete(const Draft& draft, Intent intent) const {
  return Land(draft.key, draft.identity, intent, [&](Backend& at, Attempt& attempt) {
    return at.Complete(attempt, draft, intent != Intent::kCreate);
  });
}

bool Remote::Commit(const Draft& draft, Intent intent) const {
  const Landing landing = Complete(draft, intent);
  if (landing != Landing::kGone) return landing == Landing::kDone;
  // It may also have landed unseen, and been replaced or removed since.
  throw Error(intent == Intent::kScratch ? ErrorKind::kFailed : ErrorKind::kOutcomeUnknown,
              fmt::format("the upload of {} vanished before it was complete", Label(draft.key)),
              "check that nothing else writes or clears up there");
}

bool Remote::Abandon(const Draft& draft) const noexcept {
  return IfPossible([&] {
    With(Stopped()).Retry("abandon", draft.key,
                          [&](Backend& at, Attempt& attempt) { at.Abandon(attempt, draft); });
  });
}

void Remote::RequireCreateOnly(const std::string& scratch, bool in_parts) const {
  std::atomic<bool>& is_proven = server_->creates_only[in_parts ? 1 : 0];
  if (has_folders() || is_proven) return;
  const std::string key = HiddenKey(scratch);
  const Payload payload = Payload::Of("probe");
  const auto clear = [&] { IfPossible([&] { With(Stopped()).Remove(key); }); };
  bool overwrote = false;
  try {
    PutWhole(key, payload, Intent::kScratch);
    overwrote = in_parts ? PutAsDraft(key, payload, Intent::kCreate, scratch)
                         : PutWhole(key, payload, Intent::kCreate);
  } catch (const Error& error) {
    clear();
    if (error.kind() != ErrorKind::kOutcomeUnknown) throw;
    ThrowIfStopped(stop_);
    throw Error(error.what());  // The caller's own write has not begun.
  }
  clear();
  if (overwrote) {
    throw Error(fmt::format("the server of {} ignores If-None-Match{}, so two writers could "
                            "overwrite each other's files unseen",
                            root_, in_parts ? " on uploads in parts" : ""),
                "use a server that has conditional writes, as AWS S3 and current MinIO do");
  }
  is_proven = true;
}

bool Remote::Move(const std::string& from, const std::string& to, Intent intent) const {
  const auto moved = Stat(from);
  if (!moved) throw Error(fmt::format("{} was removed by another program", Label(from)));
  return Commit({.key = to, .identity = moved->identity, .parts = {from}}, intent);
}

void Remote::MakeFolder(const std::string& key) const {
  Retry("create", key, [&](Backend& at, Attempt& attempt) { at.MakeFolder(attempt, key); });
}

void Remote::RemoveTree(const std::string& key) const {
  Retry("remove", key, [&](Backend& at, Attempt& attempt) { at.RemoveTree(attempt, key); });
}

void Remote::CopyAccess(const std::string& from, const std::string& to) const {
  Retry("keep the permissions of", from,
        [&](Backend& at, Attempt& attempt) { at.CopyAccess(attempt, from, to); });
}

std::string HiddenKey(const std::string& folder) {
  return JoinKeys(folder, std::string(kHiddenPrefix) + RandomId());
}

bool IfPossible(const std::function<void()>& step) noexcept {
  try {
    step();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace caravan::storage
