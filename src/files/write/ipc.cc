#include "files/write/ipc.h"

#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>

#include <algorithm>

#include "core/error.h"
#include "files/write/typed.h"

namespace caravan::files {
namespace {

namespace ipc = arrow::ipc;

/// Each buffer is compressed alone, so a record batch should have some bytes for every column.
constexpr int64_t kBytesPerColumn = 64 << 10;

class IpcEncoder final : public Encoder {
 public:
  IpcEncoder(const std::shared_ptr<arrow::Schema>& schema, Compression compression, int64_t memory)
      : joiner_(schema),
        piece_bytes_(
            std::min(std::max(kBatchBytes, schema->num_fields() * kBytesPerColumn), memory / 4)) {
    options_.codec = compression.MakeCodec();
    options_.use_threads = false;
  }

  void Add(const Batch& batch) override { joiner_.Add(batch.columns); }
  [[nodiscard]] bool full() const override { return joiner_.bytes() >= piece_bytes_; }

  Piece Cut() override {
    const auto batch = joiner_.Take();
    ipc::IpcPayload payload;
    Check(ipc::GetRecordBatchPayload(*batch, options_, &payload));
    return {.rows = batch->num_rows(),
            .bytes = ipc::GetPayloadSize(payload, options_),
            .layout = std::move(payload)};
  }

 private:
  BatchJoiner joiner_;
  int64_t piece_bytes_;
  ipc::IpcWriteOptions options_;
};

class IpcFramer final : public Framer {
 public:
  IpcFramer(const std::shared_ptr<arrow::Schema>& schema, bool stream)
      : schema_(schema),
        writer_(Unwrap(stream ? ipc::internal::MakePayloadStreamWriter(&bytes_)
                              : ipc::internal::MakePayloadFileWriter(&bytes_, schema))) {}

  arrow::BufferVector Begin() override {
    Check(writer_->Start());
    ipc::IpcPayload payload;
    Check(ipc::GetSchemaPayload(*schema_, {}, ipc::DictionaryFieldMapper(*schema_), &payload));
    Check(writer_->WritePayload(payload));
    return bytes_.Take();
  }

  arrow::BufferVector Add(const Piece& piece) override {
    Check(writer_->WritePayload(std::any_cast<const ipc::IpcPayload&>(piece.layout)));
    return bytes_.Take();
  }

  arrow::BufferVector End() override {
    Check(writer_->Close());
    return bytes_.Take();
  }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  BufferList bytes_;
  std::unique_ptr<ipc::internal::IpcPayloadWriter> writer_;
};

class IpcEncoding final : public Encoding {
 public:
  IpcEncoding(std::shared_ptr<arrow::Schema> schema, const Target& target)
      : schema_(std::move(schema)),
        compression_(target.compression),
        stream_(target.shape == storage::Shape::kStream) {}

  [[nodiscard]] std::optional<pg::Conformer::Goal> goal() const override {
    return pg::Conformer::Goal::kArrowType;
  }
  [[nodiscard]] std::unique_ptr<Encoder> MakeEncoder(int64_t memory) const override {
    return std::make_unique<IpcEncoder>(schema_, compression_, memory);
  }
  [[nodiscard]] std::unique_ptr<Framer> MakeFramer() const override {
    return std::make_unique<IpcFramer>(schema_, stream_);
  }
  [[nodiscard]] std::string Mismatch(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file) const override {
    return SchemaMismatch(*Unwrap(ipc::RecordBatchFileReader::Open(file))->schema(), *schema_);
  }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  Compression compression_;
  bool stream_;
};

}  // namespace

std::unique_ptr<Encoding> MakeIpcEncoding(std::shared_ptr<arrow::Schema> schema,
                                          const Target& target) {
  return std::make_unique<IpcEncoding>(std::move(schema), target);
}

}  // namespace caravan::files
