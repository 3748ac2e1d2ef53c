#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "core/job.h"

namespace caravan::spark {

/// An Arrow IPC stream, written to a descriptor that stays the caller's.
class StreamWriter {
 public:
  StreamWriter(int descriptor, const arrow::Schema& schema);

  void Write(const arrow::RecordBatch& batch) const;
  void End() const;

 private:
  int descriptor_;
};

/// Standard input and output, which carry lines and Arrow streams. The parent keeps the input open
/// for as long as it wants anything, so its end cancels the job.
class Channel {
 public:
  explicit Channel(Job& job);

  /// Throws Error(kCancelled) at the end of the input.
  std::string ReadLine();
  /// Hands over each batch, and returns the schema.
  std::shared_ptr<arrow::Schema> ReadStream(
      const std::function<void(const arrow::RecordBatch&)>& handle);

  /// Ends the stream, if one was begun.
  void WriteLine(const std::string& line);
  /// Lasts until the next line.
  const StreamWriter& BeginStream(const arrow::Schema& schema);

 private:
  class Input;

  std::shared_ptr<Input> input_;
  std::optional<StreamWriter> stream_;
  std::jthread watcher_;
};

}  // namespace caravan::spark
