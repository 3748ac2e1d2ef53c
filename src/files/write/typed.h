#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

// What the Parquet and Arrow encodings share.

namespace caravan::files {

/// Each dictionary type is replaced by that of its values: pieces cannot share a dictionary.
std::shared_ptr<arrow::Schema> WithoutDictionaries(const arrow::Schema& schema);

/// `array` in the type that WithoutDictionaries() gave its column.
std::shared_ptr<arrow::Array> AsType(const std::shared_ptr<arrow::Array>& array,
                                     const std::shared_ptr<arrow::DataType>& type);

/// As Encoding::Mismatch().
std::string SchemaMismatch(const arrow::Schema& existing, const arrow::Schema& written);

/// Joins small batches into one, since the libraries have a cost for each array.
class BatchJoiner {
 public:
  explicit BatchJoiner(std::shared_ptr<arrow::Schema> schema) : schema_(std::move(schema)) {}

  void Add(std::span<const std::shared_ptr<arrow::Array>> columns);
  /// All that was added since the last call, in the schema's types.
  std::shared_ptr<arrow::RecordBatch> Take();

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<arrow::ArrayVector> columns_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
};

/// Collects what a library writes, and keeps whole buffers instead of copying them.
class BufferList final : public arrow::io::OutputStream {
 public:
  explicit BufferList(int64_t position = 0) : position_(position) {}

  /// What was written since the last call.
  arrow::BufferVector Take() { return std::exchange(buffers_, {}); }

  arrow::Status Write(const void* data, int64_t size) override;
  arrow::Status Write(const std::shared_ptr<arrow::Buffer>& data) override;
  [[nodiscard]] arrow::Result<int64_t> Tell() const override;
  arrow::Status Close() override;
  [[nodiscard]] bool closed() const override { return false; }

 private:
  arrow::BufferVector buffers_;
  int64_t position_;
};

}  // namespace caravan::files
