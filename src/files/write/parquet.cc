#include "files/write/parquet.h"

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "files/write/parquet_column.h"
#include "files/write/parquet_footer.h"
#include "files/write/parquet_values.h"
#include "files/write/typed.h"

namespace caravan::files {
namespace {

constexpr std::string_view kMagic = "PAR1";
constexpr int64_t kRowGroupRows = 1 << 20;
/// With less, the footer would soon take more memory than was saved.
constexpr int64_t kLeastColumnBytes = 4 << 10;

using Metadata = std::shared_ptr<parquet::FileMetaData>;

/// What all row groups and files of a table have in common.
struct Common {
  std::shared_ptr<arrow::Schema> schema;
  Compression compression;
  std::shared_ptr<parquet::WriterProperties> properties;
  std::shared_ptr<parquet::SchemaDescriptor> leaves;
  std::shared_ptr<const arrow::KeyValueMetadata> key_values;
};

/// Lays out each row group as if it were the first of its file.
class ParquetEncoder final : public Encoder {
 public:
  ParquetEncoder(const Common& common, int64_t memory)
      : common_(common),
        memory_(memory),
        context_(common.compression, common.properties, memory / common.schema->num_fields()) {}

  void Add(const Batch& batch) override {
    if (columns_.empty()) StartRowGroup();
    held_ = 0;
    for (size_t i = 0; i < columns_.size(); ++i) {
      columns_[i]->Add(AsType(batch.columns[i], common_.schema->fields()[i]->type()));
      held_ += columns_[i]->held();
    }
    rows_ += batch.rows;
  }

  [[nodiscard]] bool full() const override { return rows_ >= kRowGroupRows || held_ >= memory_; }

  Piece Cut() override {
    const auto file = std::make_shared<BufferList>(std::ssize(kMagic));
    const auto metadata =
        parquet::FileMetaDataBuilder::Make(common_.leaves.get(), common_.properties);
    parquet::RowGroupMetaDataBuilder& row_group = *metadata->AppendRowGroup();
    for (auto& column : columns_) std::exchange(column, nullptr)->Finish(file, row_group);
    columns_.clear();
    row_group.set_num_rows(rows_);
    row_group.Finish(/*total_bytes_written=*/0);  // The footer adds them up.
    return {.rows = std::exchange(rows_, 0),
            .bytes = Unwrap(file->Tell()) - std::ssize(kMagic),
            .buffers = file->Take(),
            .layout = Metadata(metadata->Finish())};
  }

 private:
  void StartRowGroup() {
    for (const auto& field : common_.schema->fields()) {
      auto column = MakeFlatColumn(*field, context_);
      columns_.push_back(column ? std::move(column) : MakeGeneralColumn(field, context_));
    }
  }

  const Common& common_;
  int64_t memory_;
  ColumnContext context_;
  std::vector<std::unique_ptr<ColumnEncoder>> columns_;
  int64_t rows_ = 0;
  int64_t held_ = 0;
};

class ParquetFramer final : public Framer {
 public:
  explicit ParquetFramer(const Common& common)
      : common_(common), footer_(*common.leaves, common.properties) {}

  arrow::BufferVector Begin() override { return {std::make_shared<arrow::Buffer>(kMagic)}; }

  arrow::BufferVector Add(const Piece& piece) override {
    footer_.Add(*std::any_cast<const Metadata&>(piece.layout)->RowGroup(0), shift_);
    shift_ += piece.bytes;
    return piece.buffers;
  }

  arrow::BufferVector End() override {
    arrow::BufferVector end = footer_.Finish(common_.key_values);
    end.push_back(std::make_shared<arrow::Buffer>(kMagic));
    return end;
  }

 private:
  const Common& common_;
  ParquetFooter footer_;
  int64_t shift_ = 0;
};

Common MakeCommon(std::shared_ptr<arrow::Schema> schema, Compression compression) {
  parquet::WriterProperties::Builder builder;
  builder.compression(compression.codec)
      ->compression_level(compression.level)
      ->enable_store_decimal_as_integer()
      ->enable_page_checksum()
      ->max_row_group_length(std::numeric_limits<int64_t>::max())
      ->max_statistics_size(kLongestBound)
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
      ->disable_write_page_index();  // It holds offsets, so its row group could not be moved.
  Common common{
      .schema = std::move(schema), .compression = compression, .properties = builder.build()};

  for (const auto& field : common.schema->fields()) {
    parquet::schema::NodePtr node;
    const auto& defaults = *parquet::default_arrow_writer_properties();
    if (parquet::arrow::FieldToNode(field, *common.properties, defaults, &node).ok()) continue;
    throw Error(fmt::format("column {} has the type {}, which Parquet cannot hold",
                            Excerpt(field->name()), field->type()->ToString()),
                fmt::format("write it as text with --cast {}=text", field->name()));
  }
  Check(parquet::arrow::ToParquetSchema(common.schema.get(), *common.properties, &common.leaves));

  // As the library's own writer stores the Arrow schema.
  const auto& own = common.schema->metadata();
  const auto key_values = own ? own->Copy() : std::make_shared<arrow::KeyValueMetadata>();
  const auto bytes = Unwrap(arrow::ipc::SerializeSchema(*common.schema));
  key_values->Append("ARROW:schema", arrow::util::base64_encode(std::string_view(*bytes)));
  common.key_values = key_values;
  return common;
}

/// The schema that a reader finds, which may differ in details from the one that was written.
std::shared_ptr<arrow::Schema> SchemaAsRead(
    const parquet::SchemaDescriptor& leaves,
    const std::shared_ptr<const arrow::KeyValueMetadata>& key_values) {
  std::shared_ptr<arrow::Schema> schema;
  Check(parquet::arrow::FromParquetSchema(&leaves, parquet::ArrowReaderProperties(), key_values,
                                          &schema));
  return schema;
}

class ParquetEncoding final : public Encoding {
 public:
  explicit ParquetEncoding(Common common) : common_(std::move(common)) {}

  [[nodiscard]] std::optional<pg::Conformer::Goal> goal() const override {
    return pg::Conformer::Goal::kArrowType;
  }
  [[nodiscard]] std::unique_ptr<Encoder> MakeEncoder(int64_t memory) const override {
    const int64_t least = common_.schema->num_fields() * kLeastColumnBytes;
    return std::make_unique<ParquetEncoder>(common_, std::max(memory, least));
  }
  [[nodiscard]] std::unique_ptr<Framer> MakeFramer() const override {
    return std::make_unique<ParquetFramer>(common_);
  }
  [[nodiscard]] std::string Mismatch(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file) const override {
    const Metadata old = parquet::ReadMetaData(file);
    return SchemaMismatch(*SchemaAsRead(*old->schema(), old->key_value_metadata()),
                          *SchemaAsRead(*common_.leaves, common_.key_values));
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
