#include "files/write/spill.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>

#include <filesystem>

#include "core/error.h"

namespace caravan::files {
namespace {

/// An IPC stream, since batches of one table may differ in their types.
std::shared_ptr<arrow::Buffer> Serialize(const Batch& batch) {
  arrow::FieldVector fields;
  for (const auto& array : batch.columns) fields.push_back(arrow::field("", array->type()));
  const auto rows = arrow::RecordBatch::Make(arrow::schema(fields), batch.rows, batch.columns);
  const auto bytes = Unwrap(arrow::io::BufferOutputStream::Create());
  Check(arrow::ipc::WriteRecordBatchStream({rows}, {}, bytes.get()));
  return Unwrap(bytes->Finish());
}

std::unique_ptr<arrow::util::Codec> MakeCodec() {
  return Unwrap(arrow::util::Codec::Create(arrow::Compression::LZ4));
}

}  // namespace

Spill::Spill(const std::string& path, const std::string& label)
    : context_("cannot write " + label),
      output_(Unwrap(arrow::io::FileOutputStream::Open(path), context_)),
      input_(Unwrap(arrow::io::ReadableFile::Open(path), context_)) {
  std::filesystem::remove(path);  // Its space is then freed even by a kill.
}

Spill::~Spill() = default;

Spill::Ticket Spill::Put(const Batch& batch) {
  const auto bytes = Serialize(batch);
  const auto codec = MakeCodec();
  const auto packed =
      Unwrap(arrow::AllocateBuffer(codec->MaxCompressedLen(bytes->size(), bytes->data())));
  const int64_t size =
      Unwrap(codec->Compress(bytes->size(), bytes->data(), packed->size(), packed->mutable_data()));

  const std::scoped_lock lock(mutex_);
  Check(output_->Write(packed->data(), size), context_);
  return {std::exchange(size_, size_ + size), size, bytes->size()};
}

Batch Spill::Get(const Ticket& ticket) const {
  const auto packed = Unwrap(input_->ReadAt(ticket.offset, ticket.stored_bytes), context_);
  const std::shared_ptr<arrow::Buffer> bytes = Unwrap(arrow::AllocateBuffer(ticket.bytes));
  Unwrap(
      MakeCodec()->Decompress(packed->size(), packed->data(), bytes->size(), bytes->mutable_data()),
      context_);
  arrow::io::BufferReader stream(bytes);
  const auto rows = Unwrap(Unwrap(arrow::ipc::RecordBatchStreamReader::Open(&stream))->Next());
  return {.rows = rows->num_rows(), .columns = rows->columns()};
}

}  // namespace caravan::files
