#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <parquet/arrow/writer.h>

#include "core/error.h"
#include "files/write/parquet_column.h"
#include "files/write/parquet_footer.h"

namespace caravan::files {
namespace {

/// What the library's empty dictionary takes.
constexpr int64_t kDictionaryOverhead = 32 << 10;

/// Has the library write a file of this one column, in memory, and takes the chunks out of it.
class GeneralColumn final : public ColumnEncoder {
 public:
  GeneralColumn(const std::shared_ptr<arrow::Schema>& schema, const ColumnContext& context)
      : page_bytes_(context.page_bytes()), joiner_(schema) {
    parquet::WriterProperties::Builder builder(*context.properties);
    builder.memory_pool(&pool_)->data_pagesize(page_bytes_)->dictionary_pagesize_limit(page_bytes_);
    if (context.memory < 2 * kDictionaryOverhead) builder.disable_dictionary();
    writer_ = Unwrap(parquet::arrow::FileWriter::Open(*schema, &pool_, file_, builder.build()));
  }

  void Add(const std::shared_ptr<arrow::Array>& array) override {
    joiner_.Add({&array, 1});
    if (joiner_.bytes() >= page_bytes_ / 4) Flush();
  }

  [[nodiscard]] int64_t held() const override { return pool_.bytes_allocated() + joiner_.bytes(); }

  void Finish(const std::shared_ptr<BufferList>& file,
              parquet::RowGroupMetaDataBuilder& row_group) override {
    if (joiner_.rows() > 0) Flush();
    Check(writer_->Close());
    const auto chunks = writer_->metadata()->RowGroup(0);
    const arrow::BufferVector written = file_->Take();
    // The chunks lie between the magic and the footer, each of which is written by itself.
    CopyChunks(*chunks, Unwrap(file->Tell()) - written.front()->size(), row_group);
    const int64_t end = Unwrap(file->Tell()) + chunks->total_compressed_size();
    for (size_t i = 1; Unwrap(file->Tell()) < end; ++i) {
      Check(file->Write(written.at(i)->data(), written.at(i)->size()));  // A copy outlives `pool_`.
    }
  }

 private:
  void Flush() { Check(writer_->WriteRecordBatch(*joiner_.Take())); }

  int64_t page_bytes_;
  BatchJoiner joiner_;
  arrow::ProxyMemoryPool pool_{arrow::default_memory_pool()};
  std::shared_ptr<BufferList> file_ = std::make_shared<BufferList>();
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<ColumnEncoder> MakeGeneralColumn(const std::shared_ptr<arrow::Field>& field,
                                                 const ColumnContext& context) {
  return std::make_unique<GeneralColumn>(arrow::schema({field}), context);
}

}  // namespace caravan::files
