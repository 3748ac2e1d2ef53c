#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "storage/remote/backend.h"

namespace caravan::storage {

/// What a write does about a file that is there, and about doubt whether it landed.
enum class Intent : std::uint8_t {
  kCreate,   // Leaves that file. In doubt, throws Error(kOutcomeUnknown).
  kReplace,  // In doubt, the same.
  kScratch,  // Replaces, where nobody relies on it yet; so doubt is plain failure.
};

/// One bucket or cluster, with retries and with errors that name the file. All Remotes of a
/// process share their connections to it. Cheap to copy, and safe from any thread.
class Remote {
 public:
  /// Sends nothing yet.
  Remote(const Url& url, std::stop_token stop);

  [[nodiscard]] Remote With(std::stop_token stop) const;
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }
  [[nodiscard]] bool has_folders() const;
  [[nodiscard]] int64_t part_bytes() const;
  [[nodiscard]] std::string Label(const std::string& key) const { return root_ + '/' + key; }

  /// Without real folders, this finds only files.
  [[nodiscard]] std::optional<Object> Stat(const std::string& key) const;
  [[nodiscard]] bool HasFolder(const std::string& key) const;
  [[nodiscard]] std::vector<Object> Children(const std::string& folder) const;
  /// What lies at any depth, but for unpublished work, in no order. Folders may be missing, and so
  /// may names up to `after`.
  [[nodiscard]] std::vector<Object> Descendants(const std::string& folder,
                                                const std::string& after = "") const;
  [[nodiscard]] std::optional<std::string> Read(const std::string& key) const;
  /// Throws if the file is no longer that version.
  [[nodiscard]] std::string Read(const std::string& key, const Range& range) const;
  void Remove(const std::string& key) const;

  /// False if the key is taken. Hidden files go in the folder `scratch`.
  bool Put(const std::string& key, const Payload& payload, Intent intent,
           const std::string& scratch) const;

  // The same in steps: see Backend.
  [[nodiscard]] Draft Begin(const std::string& key, const std::string& scratch,
                            bool many_parts) const;
  [[nodiscard]] std::string SendPart(const std::string& key, const std::string& id, int number,
                                     const Payload& payload) const;
  void Seal(Draft& draft) const;
  /// kDone also if it had been completed before. kCreate needs RequireCreateOnly() first.
  [[nodiscard]] Landing Complete(const Draft& draft, Intent intent) const;
  /// The same, but false if the key is taken, and an Error if the draft is gone.
  bool Commit(const Draft& draft, Intent intent) const;
  /// Tries briefly, and says whether that worked.
  bool Abandon(const Draft& draft) const noexcept;

  /// Throws unless the server refuses to create a file twice, whole or else in parts. It is tested
  /// once a process, with a hidden file in `scratch`.
  void RequireCreateOnly(const std::string& scratch, bool in_parts) const;

  // Where there are real folders.
  bool Move(const std::string& from, const std::string& to, Intent intent) const;
  void MakeFolder(const std::string& key) const;
  void RemoveTree(const std::string& key) const;
  void CopyAccess(const std::string& from, const std::string& to) const;

 private:
  struct Server;

  void Retry(std::string_view verb, const std::string& key,
             const std::function<void(Backend&, Attempt&)>& work) const;
  [[nodiscard]] std::vector<Object> List(ListRequest request) const;
  Landing Land(const std::string& key, const std::string& identity, Intent intent,
               const std::function<Landing(Backend&, Attempt&)>& work) const;
  bool PutWhole(const std::string& key, const Payload& payload, Intent intent) const;
  bool PutAsDraft(const std::string& key, const Payload& payload, Intent intent,
                  const std::string& scratch) const;

  std::string root_;
  Server* server_;
  std::stop_token stop_;
};

/// A new key in `folder` for unpublished work.
std::string HiddenKey(const std::string& folder);

/// Runs a step that merely clears up, and says whether it worked.
bool IfPossible(const std::function<void()>& step) noexcept;

}  // namespace caravan::storage
