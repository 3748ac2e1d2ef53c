#pragma once

#include <arrow/type_fwd.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "files/write/compressor.h"
#include "files/write/typed.h"

namespace caravan::files {

/// What the columns of one thread's row groups share.
struct ColumnContext {
  ColumnContext(Compression how, std::shared_ptr<parquet::WriterProperties> settings, int64_t share)
      : compression(how), compressor(how), properties(std::move(settings)), memory(share) {}

  Compression compression;
  Compressor compressor;
  std::shared_ptr<parquet::WriterProperties> properties;
  int64_t memory;  // One column's share of the row group's.
  std::string page;
  std::vector<uint32_t> indices;

  /// The values that make a page, before encoding.
  [[nodiscard]] int64_t page_bytes() const {
    return std::clamp<int64_t>(memory / 4, 4 << 10, 256 << 10);
  }
  [[nodiscard]] int64_t dictionary_bytes() const {
    return std::clamp<int64_t>(memory, 4 << 10, 4 << 20);
  }
};

/// One column of one row group.
class ColumnEncoder {
 public:
  virtual ~ColumnEncoder() = default;

  virtual void Add(const std::shared_ptr<arrow::Array>& array) = 0;
  /// Its memory, roughly.
  [[nodiscard]] virtual int64_t held() const = 0;
  /// Adds the column's chunks to `file`, and their metadata to `row_group`.
  virtual void Finish(const std::shared_ptr<BufferList>& file,
                      parquet::RowGroupMetaDataBuilder& row_group) = 0;
};

/// Encodes the common flat types, several times as fast as the library, which only frames their
/// pages. Null for any other type.
std::unique_ptr<ColumnEncoder> MakeFlatColumn(const arrow::Field& field, ColumnContext& context);

/// Leaves it all to the library, and takes any type that Parquet can hold.
std::unique_ptr<ColumnEncoder> MakeGeneralColumn(const std::shared_ptr<arrow::Field>& field,
                                                 const ColumnContext& context);

}  // namespace caravan::files
