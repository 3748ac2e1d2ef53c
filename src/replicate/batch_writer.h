#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "changes/fold.h"
#include "replicate/batching.h"
#include "store/author.h"

namespace caravan::replicate {

/// What is to become one version of the store.
struct Round {
  struct Edit {
    store::Entry entry;          // Without its parent, definition and changes.
    std::optional<Table> table;  // Otherwise it keeps the definition and name that it has.
    std::vector<changes::Step> steps;
    std::unique_ptr<changes::Fold> fold;  // The last step.
  };

  std::vector<Edit> edits;
  std::string position;
  bool whole = false;
};

/// Commits one stream's batches on a thread of its own, one at a time.
class BatchWriter {
 public:
  /// `heads` are the latest entries of the stream's tables, as `opened` has them.
  BatchWriter(const std::string& place, const store::State& opened, std::string stream,
              const std::vector<store::Entry>& heads, Job& job);
  ~BatchWriter();

  [[nodiscard]] store::Author& author() { return author_; }
  [[nodiscard]] Totals totals() const;

  /// Waits for the batch before, and starts on this one.
  void Start(std::vector<Round> rounds, int64_t changes, std::function<void()> durable);
  /// Returns the store's version.
  store::Version Wait();
  void ThrowIfFailed();

 private:
  struct Latest {
    store::Version version = 0;
    TableName name;
    store::Blob definition;
  };

  void Write(Round round);
  void WriteChanges(Round& round);

  Job job_;
  std::string stream_;
  std::unique_ptr<store::Store> store_;
  store::Author author_;
  // What this writer knows, not what the store has come to: a second one must be a conflict.
  store::Version stream_version_ = 0;
  std::map<std::string, Latest> latest_;
  mutable std::mutex mutex_;
  Totals totals_;
  std::shared_future<void> writing_;
};

/// What Entry::producer says of a stream's tables, even once they have left it.
std::string ProducerOf(const std::string& stream);

}  // namespace caravan::replicate
