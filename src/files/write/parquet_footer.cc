#include "files/write/parquet_footer.h"

#include <arrow/buffer.h>
#include <arrow/util/endian.h>
#include <parquet/properties.h>
#include <parquet/statistics.h>

#include <algorithm>
#include <limits>
#include <map>

#include "core/error.h"
#include "files/write/parquet_bits.h"

// The library serialises everything but the counts. In Thrift's compact protocol a footer is
//
//     version, schema | number of rows, header of the list | row groups | the other fields
//
// and a row group's bytes do not depend on where in the list it stands.

namespace caravan::files {
namespace {

void RequireKnownForm(bool known) {
  if (!known) throw Error("the Parquet library wrote a footer of an unknown form");
}

void CopyChunk(const parquet::ColumnChunkMetaData& chunk, int64_t shift,
               parquet::ColumnChunkMetaDataBuilder& copy, size_t longest_bound) {
  std::map<parquet::Encoding::type, int32_t> dictionary_pages;
  std::map<parquet::Encoding::type, int32_t> data_pages;
  for (const auto& [page_type, encoding, count] : chunk.encoding_stats()) {
    (page_type == parquet::PageType::DICTIONARY_PAGE ? dictionary_pages : data_pages)[encoding] =
        count;
  }
  if (const auto statistics = chunk.encoded_statistics()) {
    parquet::EncodedStatistics kept = *statistics;
    if (std::max(kept.min().size(), kept.max().size()) > longest_bound) kept.ClearMinMax();
    copy.SetStatistics(kept);
  }
  const bool dictionary = chunk.has_dictionary_page();
  copy.Finish(chunk.num_values(), dictionary ? chunk.dictionary_page_offset() + shift : 0,
              /*index_page_offset=*/-1, chunk.data_page_offset() + shift,
              chunk.total_compressed_size(), chunk.total_uncompressed_size(), dictionary,
              /*dictionary_fallback=*/dictionary && data_pages.size() > 1, dictionary_pages,
              data_pages);
}

}  // namespace

std::string FooterCounts(int64_t rows, size_t row_groups) {
  constexpr char kNextFieldIsList = 0x19;
  constexpr size_t kOfStructs = 0x0C;
  constexpr size_t kLongList = 15;
  std::string out;
  AppendVarint(2 * static_cast<uint64_t>(rows), out);  // Zigzag.
  out += kNextFieldIsList;
  out += static_cast<char>(std::min(row_groups, kLongList) << 4 | kOfStructs);
  if (row_groups >= kLongList) AppendVarint(row_groups, out);
  return out;
}

void CopyChunks(const parquet::RowGroupMetaData& row_group, int64_t shift,
                parquet::RowGroupMetaDataBuilder& copy, size_t longest_bound) {
  for (int i = 0; i < row_group.num_columns(); ++i) {
    CopyChunk(*row_group.ColumnChunk(i), shift, *copy.NextColumnChunk(), longest_bound);
  }
}

ParquetFooter::ParquetFooter(const parquet::SchemaDescriptor& schema,
                             std::shared_ptr<parquet::WriterProperties> properties)
    : schema_(schema),
      properties_(std::move(properties)),
      blank_(MakeBuilder()->Finish()->SerializeToString()) {}

std::unique_ptr<parquet::FileMetaDataBuilder> ParquetFooter::MakeBuilder() const {
  return parquet::FileMetaDataBuilder::Make(&schema_, properties_);
}

void ParquetFooter::Add(const parquet::RowGroupMetaData& row_group, int64_t shift,
                        const parquet::IndexLocations& blooms) {
  const auto file = MakeBuilder();
  parquet::RowGroupMetaDataBuilder& copy = *file->AppendRowGroup();
  CopyChunks(row_group, shift, copy,
             properties_->default_column_properties().max_statistics_size());
  copy.set_num_rows(row_group.num_rows());
  int64_t uncompressed = 0;
  for (int i = 0; i < row_group.num_columns(); ++i) {
    uncompressed += row_group.ColumnChunk(i)->total_uncompressed_size();
  }
  copy.Finish(uncompressed);
  file->SetIndexLocations(parquet::IndexKind::kBloomFilter, blooms);
  const std::string alone = file->Finish()->SerializeToString();

  head_size_ = std::ranges::mismatch(alone, blank_).in1 - alone.begin();
  const std::string counts = FooterCounts(row_group.num_rows(), 1);
  const std::string tail = blank_.substr(head_size_ + FooterCounts(0, 0).size());
  RequireKnownForm(alone.compare(head_size_, counts.size(), counts) == 0 && alone.ends_with(tail));
  const size_t start = head_size_ + counts.size();
  row_groups_.push_back(
      arrow::Buffer::FromString(alone.substr(start, alone.size() - tail.size() - start)));
  rows_ += row_group.num_rows();
}

arrow::BufferVector ParquetFooter::Finish(
    const std::shared_ptr<const arrow::KeyValueMetadata>& key_values) {
  const auto empty =
      arrow::Buffer::FromString(MakeBuilder()->Finish(key_values)->SerializeToString());
  RequireKnownForm(std::string_view(*empty).starts_with(
      blank_.substr(0, head_size_ + FooterCounts(0, 0).size())));
  arrow::BufferVector parts = {empty};
  if (!row_groups_.empty()) {
    const auto head_size = static_cast<int64_t>(head_size_);
    parts = {arrow::SliceBuffer(empty, 0, head_size),
             arrow::Buffer::FromString(FooterCounts(rows_, row_groups_.size()))};
    parts.insert(parts.end(), row_groups_.begin(), row_groups_.end());
    parts.push_back(arrow::SliceBuffer(empty, head_size + std::ssize(FooterCounts(0, 0))));
  }
  int64_t size = 0;
  for (const auto& part : parts) size += part->size();
  if (size > std::numeric_limits<int32_t>::max()) {
    throw Error("the Parquet footer would exceed 2 GiB", "split the file with --file-size");
  }
  const auto length = arrow::bit_util::ToLittleEndian(static_cast<uint32_t>(size));
  parts.push_back(arrow::Buffer::FromVector(std::vector{length}));
  return parts;
}

}  // namespace caravan::files
