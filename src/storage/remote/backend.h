#pragma once

#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "core/clock.h"
#include "storage/remote/attempt.h"
#include "storage/remote/url.h"

namespace caravan::storage {

struct Object {
  std::string name;  // In a listing, relative to the listed folder.
  bool is_folder = false;
  int64_t size = 0;
  Time modified;
  std::string version;   // Differs once the bytes do.
  std::string identity;  // From Stat(), tells which upload made it.
};

struct ListRequest {
  std::string folder;
  bool deep = false;  // At any depth. Only where there are no real folders.
  std::string after;  // Names up to this one may be left out.
  std::string page;   // From the page before.
  bool just_one = false;
};

struct Page {
  std::vector<Object> objects;
  std::string next;  // Empty on the last.
};

struct Range {
  int64_t offset = 0;
  int64_t length = 0;
  std::string version;  // Of the Object that is meant.
};

/// Bytes that can be sent any number of times: those of a local file, or else `text`.
struct Payload {
  int64_t size = 0;
  std::string file;
  std::string_view text;

  static Payload Of(std::string_view text) { return {std::ssize(text), "", text}; }

  [[nodiscard]] std::shared_ptr<std::iostream> Open() const {
    if (file.empty()) return std::make_shared<std::stringstream>(std::string(text));
    auto stream = std::make_shared<std::fstream>(file, std::ios::in | std::ios::binary);
    if (!*stream) throw Error("cannot read its temporary file back");
    return stream;
  }
};

/// A file that is on the server, but that no reader sees yet. Any process can complete it.
struct Draft {
  std::string key;       // What it is to become.
  std::string id;        // The backend's own.
  std::string identity;  // That of the Object which it becomes.
  int64_t size = 0;
  std::vector<std::string> parts;  // Receipts; where there are real folders, hidden keys.
};

enum class Landing : std::uint8_t {
  kDone,
  kTaken,  // Something else has that key.
  kGone,   // The draft is no longer there.
};

/// What differs between remote storages. Each call is one try that is safe to repeat, and throws
/// Transient if another may do better. Safe from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether folders exist by themselves, and they and files can be renamed in one step.
  [[nodiscard]] virtual bool has_folders() const = 0;
  [[nodiscard]] virtual int64_t usual_part_bytes() const = 0;

  virtual std::optional<Object> Stat(Attempt& attempt, const std::string& key) = 0;
  /// A folder that is not there is empty.
  virtual Page List(Attempt& attempt, const ListRequest& request) = 0;
  /// The range, or without one the whole file; nullopt if that, or its version, is not there.
  virtual std::optional<std::string> Get(Attempt& attempt, const std::string& key,
                                         const std::optional<Range>& range) = 0;
  /// A file, or a folder if it is empty. Does nothing if there is neither.
  virtual void Remove(Attempt& attempt, const std::string& key) = 0;

  /// Hidden files, if it needs any, go in the folder `scratch`.
  virtual Draft Begin(Attempt& attempt, const std::string& key, const std::string& scratch,
                      bool many_parts) = 0;
  /// Parts count from 1, and may be sent side by side. Returns the receipt.
  virtual std::string SendPart(Attempt& attempt, const std::string& key, const std::string& id,
                               int number, const Payload& payload) = 0;
  /// Once the draft has all its receipts and its size.
  virtual void Seal(Attempt& /*attempt*/, Draft& /*draft*/) {}
  /// Shows it in one step. With real folders, `replace` lets a folder take an empty one's place.
  virtual Landing Complete(Attempt& attempt, const Draft& draft, bool replace) = 0;
  virtual void Abandon(Attempt& attempt, const Draft& draft) = 0;

  // Only where there are no real folders.

  /// A whole file in one request.
  virtual Landing Put(Attempt& /*attempt*/, const std::string& /*key*/, const Payload& /*payload*/,
                      const std::string& /*identity*/, bool /*replace*/) {
    throw std::logic_error("this storage writes only through drafts");
  }

  // Only where there are.

  virtual void MakeFolder(Attempt& /*attempt*/, const std::string& /*key*/) {}
  virtual void RemoveTree(Attempt& /*attempt*/, const std::string& /*key*/) {}
  /// Gives `to` the permissions of `from`, if that exists, and its owners where this user may.
  virtual void CopyAccess(Attempt& /*attempt*/, const std::string& /*from*/,
                          const std::string& /*to*/) {}
};

/// Starts the name of whatever is not published yet.
inline constexpr std::string_view kHiddenPrefix = ".caravan-staging-";

std::unique_ptr<Backend> OpenS3(const Url& url);
std::unique_ptr<Backend> OpenWebHdfs(const Url& url);

}  // namespace caravan::storage
