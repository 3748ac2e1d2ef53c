#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_ops.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>

#include <bit>
#include <utility>

#include "files/write/parquet_bits.h"
#include "files/write/parquet_column.h"
#include "files/write/parquet_values.h"

namespace caravan::files {
namespace {

using parquet::Encoding;

constexpr int64_t kPageRows = 1 << 16;
/// So many values show whether a dictionary is worth a try.
constexpr size_t kTrialValues = 2048;
/// Only a huge value makes a page this large, and a dictionary would copy it twice more.
constexpr size_t kLargestIndexedPage = 8 << 20;

/// A chunk starts with a dictionary and keeps to it while that pays; then it goes on without.
template <typename Values>
class FlatColumn final : public ColumnEncoder {
 public:
  FlatColumn(bool nullable, ColumnContext& context) : nullable_(nullable), context_(context) {}

  void Add(const std::shared_ptr<arrow::Array>& array) override {
    const arrow::ArrayData& data = *array->data();
    values_.Add(data);
    if (data.GetNullCount() > 0 || !valid_.empty()) AddValidity(data);
    rows_ += data.length;
    if (rows_ >= kPageRows || std::cmp_greater_equal(values_.page_bytes(), context_.page_bytes())) {
      EndPage();
    }
  }

  [[nodiscard]] int64_t held() const override {
    const size_t page = std::max(values_.page_bytes(), largest_page_);
    return static_cast<int64_t>(pages_bytes_ + page + values_.dictionary_bytes());
  }

  void Finish(const std::shared_ptr<BufferList>& file,
              parquet::RowGroupMetaDataBuilder& row_group) override {
    if (rows_ > 0) EndPage();
    parquet::ColumnChunkMetaDataBuilder* const metadata = row_group.NextColumnChunk();
    metadata->SetStatistics(Statistics());
    const auto writer = parquet::PageWriter::Open(
        file, context_.compression.codec, metadata, -1, -1, arrow::default_memory_pool(),
        /*buffered_row_group=*/false, nullptr, nullptr, /*page_write_checksum_enabled=*/true,
        nullptr, nullptr, parquet::CodecOptions(context_.compression.level));
    if (has_dictionary_) {
      writer->WriteDictionaryPage({arrow::Buffer::FromString(values_.DictionaryPage()),
                                   static_cast<int32_t>(values_.distinct()), Encoding::PLAIN});
    }
    for (Page& page : pages_) {
      writer->WriteDataPage(parquet::DataPageV1(arrow::Buffer::FromString(std::move(page.bytes)),
                                                page.rows, page.encoding, Encoding::RLE,
                                                Encoding::RLE, page.uncompressed_size));
    }
    writer->Close(has_dictionary_, /*fallback=*/has_dictionary_ && !indexing_);
  }

 private:
  struct Page {
    std::string bytes;
    int64_t uncompressed_size;
    int32_t rows;
    Encoding::type encoding;
  };

  /// The bitmap is made only once the page has a null.
  void AddValidity(const arrow::ArrayData& data) {
    if (valid_.empty()) valid_.assign(arrow::bit_util::BytesForBits(rows_), 0xFF);
    valid_.resize(arrow::bit_util::BytesForBits(rows_ + data.length));
    if (data.GetNullCount() == 0) {
      arrow::bit_util::SetBitsTo(valid_.data(), rows_, data.length, true);
    } else {
      arrow::internal::CopyBitmap(data.buffers[0]->data(), data.offset, data.length, valid_.data(),
                                  rows_);
    }
    nulls_ += data.GetNullCount();
  }

  void EndPage() {
    std::string& page = context_.page;
    page.clear();
    if (nullable_) AppendLevels(valid_, rows_, page);
    if (values_.page_bytes() > kLargestIndexedPage) indexing_ = false;
    Encoding::type encoding = Encoding::PLAIN;  // Of no values at all.
    if (values_.size() > 0 && indexing_ && Index()) {
      encoding = Encoding::RLE_DICTIONARY;
      AppendIndices(context_.indices, IndexBits(), page);
    } else if (values_.size() > 0) {
      encoding = Values::kEncoding;
      values_.Encode(page);
    }
    pages_.push_back({context_.compressor.Compress(page), std::ssize(page),
                      static_cast<int32_t>(rows_), encoding});
    pages_bytes_ += pages_.back().bytes.size();
    largest_page_ = std::max(largest_page_, values_.page_bytes());
    values_.ClearPage();
    valid_.clear();
    rows_ = 0;
  }

  /// Looks up the page's values. The first page decides whether there is a dictionary at all.
  bool Index() {
    std::vector<uint32_t>& indices = context_.indices;
    indices.resize(values_.size());
    const auto pays = [&](size_t count, size_t most_distinct) {
      values_.Index(std::span(indices).first(count));
      return values_.distinct() <= most_distinct &&
             std::cmp_less_equal(IndexBits(), values_.EncodedBits());
    };
    const size_t trial = std::min(indices.size(), kTrialValues);
    if (has_dictionary_) {
      values_.Index(indices);
    } else if (!pays(trial, trial * 7 / 8) || !pays(indices.size(), indices.size() * 3 / 4)) {
      values_.ClearDictionary();
      indexing_ = false;
      return false;
    }
    has_dictionary_ = true;
    indexing_ = std::cmp_less(values_.dictionary_bytes(), context_.dictionary_bytes());
    return true;
  }

  [[nodiscard]] int IndexBits() const {
    return std::max(1, static_cast<int>(std::bit_width(values_.distinct() - 1)));
  }

  parquet::EncodedStatistics Statistics() {
    parquet::EncodedStatistics statistics;
    statistics.set_null_count(nulls_);
    if (auto bounds = values_.FindBounds()) {
      statistics.set_min(std::move(bounds->min)).set_max(std::move(bounds->max));
      statistics.is_min_value_exact = statistics.is_max_value_exact = true;
    }
    return statistics;
  }

  bool nullable_;
  ColumnContext& context_;
  Values values_;
  std::vector<uint8_t> valid_;
  int64_t rows_ = 0;  // In the open page.
  int64_t nulls_ = 0;
  bool indexing_ = true;
  bool has_dictionary_ = false;
  std::vector<Page> pages_;
  size_t pages_bytes_ = 0;
  size_t largest_page_ = 0;
};

template <typename Values>
std::unique_ptr<ColumnEncoder> Make(const arrow::Field& field, ColumnContext& context) {
  return std::make_unique<FlatColumn<Values>>(field.nullable(), context);
}

}  // namespace

std::unique_ptr<ColumnEncoder> MakeFlatColumn(const arrow::Field& field, ColumnContext& context) {
  const arrow::DataType& type = *field.type();
  switch (type.id()) {
    case arrow::Type::INT16:
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      return Make<Numbers<int32_t>>(field, context);
    case arrow::Type::TIMESTAMP:
      // Parquet has no seconds, so the library scales them.
      if (static_cast<const arrow::TimestampType&>(type).unit() == arrow::TimeUnit::SECOND) break;
      [[fallthrough]];
    case arrow::Type::INT64:
    case arrow::Type::TIME64:
      return Make<Numbers<int64_t>>(field, context);
    case arrow::Type::DECIMAL128: {
      const int digits = static_cast<const arrow::DecimalType&>(type).precision();
      if (digits <= 9) return Make<Numbers<int32_t>>(field, context);
      if (digits <= 18) return Make<Numbers<int64_t>>(field, context);
      break;
    }
    case arrow::Type::FLOAT:
      return Make<Numbers<float>>(field, context);
    case arrow::Type::DOUBLE:
      return Make<Numbers<double>>(field, context);
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return Make<Strings>(field, context);
    default:
      break;
  }
  return nullptr;
}

}  // namespace caravan::files
