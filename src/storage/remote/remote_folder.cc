#include <algorithm>

#include "storage/input.h"
#include "storage/posix.h"
#include "storage/remote/places.h"
#include "storage/remote/upload.h"
#include "storage/unfinished.h"

namespace caravan::storage::remote {
namespace {

class RemoteFolder final : public Folder {
 public:
  RemoteFolder(const std::string& label, const Url& url, const std::stop_token& stop)
      : label_(label), remote_(url, stop), root_(url.key) {}

  [[nodiscard]] std::string label() const override { return label_; }
  [[nodiscard]] bool is_remote() const override { return true; }

  std::optional<int64_t> Size(const std::string& name) override {
    const auto object = remote_.Stat(Key(name));
    return object ? std::optional(object->size) : std::nullopt;
  }

  std::optional<std::string> Read(const std::string& name) override {
    return remote_.Read(Key(name));
  }

  std::shared_ptr<arrow::io::RandomAccessFile> Fetch(const std::string& name) override {
    const auto file = OpenRanges(name);
    return file ? Prefetch(file, {{0, Unwrap(file->GetSize())}}) : nullptr;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> OpenRanges(const std::string& name) override {
    const auto object = remote_.Stat(Key(name));
    return object ? Download{remote_, Key(name), object->size, object->version}.Open() : nullptr;
  }

  std::vector<Listed> List(const std::string& prefix, const std::string& after) override {
    const std::string folder = Key(ParentKey(prefix));
    std::vector<Listed> listed;
    for (const Object& object : remote_.Descendants(
             folder, after.starts_with(prefix) ? after.substr(prefix.size()) : "")) {
      std::string name = prefix + object.name;
      if (!object.is_folder && name > after) listed.push_back({std::move(name), object.size});
    }
    std::ranges::sort(listed, {}, &Listed::name);
    return listed;
  }

  bool Create(const std::string& name, std::string_view bytes) override {
    return remote_.Put(Key(name), Payload::Of(bytes), Intent::kCreate, Scratch());
  }

  bool CreateLarge(const std::string& name, const std::function<void(Output&)>& write) override {
    const auto upload = std::make_shared<Upload>(remote_, Key(name), Scratch(), Intent::kCreate);
    write(*MakeOutput(upload, nullptr));
    return upload->Publish();
  }

  void Overwrite(const std::string& name, std::string_view bytes) override {
    if (!remote_.Put(Key(name), Payload::Of(bytes), Intent::kScratch, Scratch())) {
      Fail("write", remote_.Label(Key(name)), EISDIR);
    }
  }

  std::unique_ptr<Output> Write(const std::string& name) override {
    return WriteDirectly(remote_, Key(name), Scratch());
  }

  void Flush() override {}

  void Remove(const std::string& name) override {
    remote_.Remove(Key(name));
    // The top ones stay, since other processes are about to write in them.
    if (remote_.has_folders() && std::ranges::count(name, '/') > 1) {
      IfPossible([&] { remote_.Remove(ParentKey(Key(name))); });
    }
  }

 private:
  [[nodiscard]] std::string Key(std::string_view name) const { return JoinKeys(root_, name); }

  std::string Scratch() {
    std::string scratch = Key(kUnfinished);
    if (!remote_.has_folders() || !sweeps_.IsDue()) return scratch;
    for (const Object& draft : remote_.Children(scratch)) {
      if (!IsAbandoned(draft.modified)) continue;
      IfPossible([&] { remote_.Remove(JoinKeys(scratch, draft.name)); });
    }
    return scratch;
  }

  std::string label_;
  Remote remote_;
  std::string root_;
  SweepTimer sweeps_;
};

}  // namespace

std::unique_ptr<Folder> OpenFolder(const std::string& url, const std::stop_token& stop) {
  return std::make_unique<RemoteFolder>(url, Url::Parse(url), stop);
}

}  // namespace caravan::storage::remote
