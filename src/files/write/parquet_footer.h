#pragma once

#include <arrow/type_fwd.h>
#include <parquet/metadata.h>

#include <cstdint>
#include <memory>
#include <string>

namespace caravan::files {

/// Adds the metadata of chunks that have been moved `shift` bytes further on, without the bounds
/// that are longer than `longest_bound`.
void CopyChunks(const parquet::RowGroupMetaData& row_group, int64_t shift,
                parquet::RowGroupMetaDataBuilder& copy, size_t longest_bound = SIZE_MAX);

/// The bytes of a footer between its head and its first row group.
std::string FooterCounts(int64_t rows, size_t row_groups);

/// The footer of a file whose row groups were written elsewhere. It keeps them serialised: as
/// objects they take ten times the memory, which a long and wide table could not afford.
class ParquetFooter {
 public:
  /// `schema` must outlive this.
  ParquetFooter(const parquet::SchemaDescriptor& schema,
                std::shared_ptr<parquet::WriterProperties> properties);

  /// The next row group, which must have rows, lies `shift` bytes further on than it says.
  /// `blooms` places its Bloom filters, as those of row group 0.
  void Add(const parquet::RowGroupMetaData& row_group, int64_t shift,
           const parquet::IndexLocations& blooms = {});

  /// The metadata and its length. Call it once. If there are row groups, the buffers are the head,
  /// the counts, one for each row group, the rest, and the length.
  arrow::BufferVector Finish(const std::shared_ptr<const arrow::KeyValueMetadata>& key_values);

 private:
  [[nodiscard]] std::unique_ptr<parquet::FileMetaDataBuilder> MakeBuilder() const;

  const parquet::SchemaDescriptor& schema_;
  std::shared_ptr<parquet::WriterProperties> properties_;
  std::string blank_;     // A footer with neither row groups nor key-value pairs.
  size_t head_size_ = 0;  // The bytes before the number of rows.
  arrow::BufferVector row_groups_;
  int64_t rows_ = 0;
};

}  // namespace caravan::files
