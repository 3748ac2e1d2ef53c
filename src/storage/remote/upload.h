#pragma once

#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "storage/posix.h"
#include "storage/remote/remote.h"
#include "storage/storage.h"

namespace caravan::storage {

/// A file of any size on its way to a Remote. Each part is finished in a local file that has no
/// name, and is sent while the next one fills; so a retry needs nothing from the writer, and only
/// a few parts are on the disk at once. Destroyed unpublished, it removes what it has sent.
/// Use from one thread at a time.
class Upload {
 public:
  /// Hidden files go in the folder `scratch`.
  Upload(const Remote& remote, std::string key, std::string scratch, Intent intent);
  ~Upload();

  void Write(const arrow::BufferVector& buffers);

  /// Ends the file, and returns once the server has all of it.
  const Draft& Finish();
  /// Ends the file and shows it. False if the key is taken.
  bool Publish();
  /// Leaves the finished draft to the caller.
  void Release() { draft_.reset(); }
  /// Throws unless the server will refuse to overwrite. Finding out takes several requests, which
  /// go on beside the writes.
  void AwaitProof() const;

 private:
  [[nodiscard]] int64_t PartBytes() const;
  void SendPart(bool is_last);
  void AwaitPart();
  void StartProof(bool in_parts);

  std::stop_source abandoned_;
  std::stop_callback<std::function<void()>> abandon_on_stop_;
  Remote remote_;
  std::string key_;
  std::string scratch_;
  Intent intent_;
  Descriptor spool_ = TemporaryFile();
  int64_t spooled_ = 0;
  int parts_ = 0;
  std::optional<Draft> draft_;
  std::deque<std::future<std::string>> sending_;
  std::shared_future<void> proof_;
};

/// Writes to `upload`, and calls `close` at the end.
std::unique_ptr<Output> MakeOutput(std::shared_ptr<Upload> upload,
                                   std::function<void(Upload&)> close);

/// An Output whose file appears at `key` when it is closed.
std::unique_ptr<Output> WriteDirectly(const Remote& remote, const std::string& key,
                                      const std::string& scratch);

/// The size of the part that follows `parts` others. It grows, so that S3's 10,000 parts hold
/// S3's largest file, although a file's size is not known beforehand.
int64_t PartBytes(int64_t first_part_bytes, int parts);

}  // namespace caravan::storage
