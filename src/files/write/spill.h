#pragma once

#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "core/batch.h"

namespace caravan::files {

/// A scratch file of batches, removed with this object. First Put() them all, then Get() them in
/// any order; both are safe from any thread.
class Spill {
 public:
  struct Ticket {
    int64_t offset = 0;
    int64_t stored_bytes = 0;
    int64_t bytes = 0;  // Once decompressed.
  };

  /// `label` names the target in errors.
  Spill(const std::string& path, const std::string& label);
  ~Spill();

  Ticket Put(const Batch& batch);
  [[nodiscard]] Batch Get(const Ticket& ticket) const;

 private:
  std::string context_;
  std::mutex mutex_;
  std::shared_ptr<arrow::io::FileOutputStream> output_;
  std::shared_ptr<arrow::io::ReadableFile> input_;
  int64_t size_ = 0;
};

}  // namespace caravan::files
