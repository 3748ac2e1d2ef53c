#include "files/write/parquet.h"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <limits>

#include "core/error.h"
#include "files/write/parquet_footer.h"
#include "files/write/parquet_tuning.h"
#include "files/write/typed.h"

namespace caravan::files {
namespace {

constexpr std::string_view kMagic = "PAR1";
constexpr int64_t kRowGroupRows = 1 << 20;
/// Rows that make a fair sample, and enough to spread the library's cost for each array.
constexpr int64_t kSampleRows = 2048;
/// How long a choice of encodings stands, at least.
constexpr int64_t kRetuneRows = 1 << 18;
/// Longer minima and maxima are left out, or they would swell the footer.
constexpr size_t kLongestBound = 256;

using Metadata = std::shared_ptr<parquet::FileMetaData>;

/// What all row groups and files of a table have in common.
struct Common {
  std::shared_ptr<arrow::Schema> schema;
  std::shared_ptr<parquet::WriterProperties> properties;
  Metadata empty_file;
};

/// The same buffer, keeping alive the pool that it must be returned to.
std::shared_ptr<arrow::Buffer> WithPool(const std::shared_ptr<arrow::Buffer>& buffer,
                                        const std::shared_ptr<arrow::MemoryPool>& pool) {
  struct Owner {
    std::shared_ptr<arrow::MemoryPool> pool;
    std::shared_ptr<arrow::Buffer> buffer;
  };
  return {std::make_shared<Owner>(Owner{pool, buffer}), buffer.get()};
}

/// Writes each row group as a file of its own, in memory, and keeps the pages and their metadata.
class ParquetEncoder final : public Encoder {
 public:
  ParquetEncoder(const Common& common, int64_t memory)
      : common_(common), memory_(memory), joiner_(common.schema) {}

  void Add(const Batch& batch) override {
    joiner_.Add(batch);
    if (joiner_.rows() >= kSampleRows || joiner_.bytes() >= memory_ / 8) Encode();
  }

  [[nodiscard]] bool full() const override {
    return writer_ && (rows_ >= kRowGroupRows || pool_->bytes_allocated() >= memory_);
  }

  Piece Cut() override {
    if (joiner_.rows() > 0) Encode();
    Check(writer_->Close());
    const Metadata metadata = writer_->metadata();
    writer_.reset();

    Piece piece{.rows = metadata->num_rows(), .layout = metadata};
    const int64_t size = metadata->RowGroup(0)->total_compressed_size();
    const arrow::BufferVector written = file_->Take();
    // The pages lie between the magic and the footer, each of which is written by itself.
    for (size_t i = 1; piece.bytes < size; ++i) {
      piece.bytes += written.at(i)->size();
      piece.buffers.push_back(WithPool(written[i], pool_));
    }
    rows_since_tuning_ += std::exchange(rows_, 0);
    return piece;
  }

 private:
  void Encode() {
    const auto batch = joiner_.Take();
    if (!writer_) StartRowGroup(*batch);
    Check(writer_->WriteRecordBatch(*batch));
    rows_ += batch->num_rows();
  }

  void StartRowGroup(const arrow::RecordBatch& sample) {
    if (!tuned_ || rows_since_tuning_ >= kRetuneRows) {
      tuned_ = TuneParquet(*common_.properties, *common_.empty_file->schema(), sample, memory_);
      rows_since_tuning_ = 0;
    }
    pool_ = std::make_shared<arrow::ProxyMemoryPool>(arrow::default_memory_pool());
    file_ = std::make_shared<BufferList>();
    auto properties = parquet::WriterProperties::Builder(*tuned_).memory_pool(pool_.get())->build();
    writer_ = Unwrap(parquet::arrow::FileWriter::Open(*common_.schema, pool_.get(), file_,
                                                      std::move(properties)));
  }

  const Common& common_;
  int64_t memory_;
  BatchJoiner joiner_;
  std::shared_ptr<parquet::WriterProperties> tuned_;
  int64_t rows_since_tuning_ = 0;
  std::shared_ptr<arrow::MemoryPool> pool_;  // Counts the bytes of the open row group.
  std::shared_ptr<BufferList> file_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  int64_t rows_ = 0;
};

class ParquetFramer final : public Framer {
 public:
  explicit ParquetFramer(const Common& common) : footer_(*common.empty_file, common.properties) {}

  arrow::BufferVector Begin() override { return {std::make_shared<arrow::Buffer>(kMagic)}; }

  arrow::BufferVector Add(const Piece& piece) override {
    footer_.Add(*std::any_cast<const Metadata&>(piece.layout)->RowGroup(0), shift_);
    shift_ += piece.bytes;
    return piece.buffers;
  }

  arrow::BufferVector End() override {
    arrow::BufferVector end = footer_.Finish();
    end.push_back(std::make_shared<arrow::Buffer>(kMagic));
    return end;
  }

 private:
  ParquetFooter footer_;
  int64_t shift_ = 0;
};

Common MakeCommon(std::shared_ptr<arrow::Schema> schema, Compression compression) {
  parquet::WriterProperties::Builder builder;
  builder.compression(compression.codec);
  if (compression.level != 0) builder.compression_level(compression.level);
  builder.enable_store_decimal_as_integer()
      ->enable_page_checksum()
      ->max_row_group_length(std::numeric_limits<int64_t>::max())
      ->max_statistics_size(kLongestBound)
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
      ->disable_write_page_index();  // It holds offsets, so its row group could not be moved.
  Common common{.schema = std::move(schema), .properties = builder.build()};

  for (const auto& field : common.schema->fields()) {
    parquet::schema::NodePtr node;
    const auto& defaults = *parquet::default_arrow_writer_properties();
    if (parquet::arrow::FieldToNode(field, *common.properties, defaults, &node).ok()) continue;
    throw Error(fmt::format("column {} has the type {}, which Parquet cannot hold",
                            Excerpt(field->name()), field->type()->ToString()),
                fmt::format("write it as text with --cast {}=text", field->name()));
  }
  const auto writer = Unwrap(parquet::arrow::FileWriter::Open(
      *common.schema, arrow::default_memory_pool(), std::make_shared<BufferList>(),
      common.properties, parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  Check(writer->Close());
  common.empty_file = writer->metadata();
  return common;
}

/// The schema that a reader finds, which may differ in details from the one that was written.
std::shared_ptr<arrow::Schema> SchemaAsRead(const parquet::FileMetaData& file) {
  std::shared_ptr<arrow::Schema> schema;
  Check(parquet::arrow::FromParquetSchema(file.schema(), parquet::ArrowReaderProperties(),
                                          file.key_value_metadata(), &schema));
  return schema;
}

class ParquetEncoding final : public Encoding {
 public:
  explicit ParquetEncoding(Common common) : common_(std::move(common)) {}

  [[nodiscard]] std::optional<pg::Conformer::Goal> goal() const override {
    return pg::Conformer::Goal::kArrowType;
  }
  [[nodiscard]] std::unique_ptr<Encoder> MakeEncoder(int64_t memory) const override {
    return std::make_unique<ParquetEncoder>(common_, memory);
  }
  [[nodiscard]] std::unique_ptr<Framer> MakeFramer() const override {
    return std::make_unique<ParquetFramer>(common_);
  }
  [[nodiscard]] std::string Mismatch(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file) const override {
    return SchemaMismatch(*SchemaAsRead(*parquet::ReadMetaData(file)),
                          *SchemaAsRead(*common_.empty_file));
  }

 private:
  Common common_;
};

}  // namespace

std::unique_ptr<Encoding> MakeParquetEncoding(std::shared_ptr<arrow::Schema> schema,
                                              Compression compression) {
  return std::make_unique<ParquetEncoding>(MakeCommon(std::move(schema), compression));
}

}  // namespace caravan::files
