#include "archive/sorted_runs.h"

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "archive/facts.h"
#include "core/error.h"

namespace caravan::archive {

SortedRuns::SortedRuns(const Order& order, std::shared_ptr<arrow::Schema> schema, int64_t run_bytes,
                       int64_t total_bytes)
    : order_(order),
      schema_(std::move(schema)),
      run_bytes_(run_bytes),
      // A range also reads one block of each run that starts before it.
      block_bytes_(
          std::clamp<int64_t>(run_bytes / (total_bytes / run_bytes + 1) / 2, 32 << 10, 512 << 10)),
      file_(storage::TemporaryFile()),
      reader_(Unwrap(arrow::io::ReadableFile::Open(file_.path().string()),
                     storage::TemporaryLabel())) {}

void SortedRuns::Add(arrow::RecordBatchVector run) {
  const auto sorted = order_.Sort(std::move(run));
  std::vector<Block> blocks;
  arrow::BufferVector buffers;
  for (const auto& rows : CutBySize(*sorted, block_bytes_)) {
    buffers.push_back(
        Unwrap(arrow::ipc::SerializeRecordBatch(*rows, arrow::ipc::IpcWriteOptions::Defaults())));
    blocks.push_back({.first_key = order_.KeyOf(*rows, 0), .bytes = buffers.back()->size()});
  }
  const std::scoped_lock lock(mutex_);
  storage::WriteAll(file_, buffers, storage::TemporaryLabel());
  for (Block& block : blocks) block.offset = std::exchange(written_, written_ + block.bytes);
  runs_.push_back(std::move(blocks));
}

std::vector<KeyRange> SortedRuns::Ranges() const {
  std::vector<const Block*> blocks;
  for (const auto& run : runs_) {
    for (const Block& block : run) blocks.push_back(&block);
  }
  std::ranges::sort(blocks, {}, &Block::first_key);
  const int64_t share = written_ / (written_ / run_bytes_ + 1);
  std::vector<KeyRange> ranges(1);
  int64_t bytes = 0;
  for (const Block* block : blocks) {
    if (bytes > share) {
      ranges.back().to = block->first_key;
      ranges.push_back({block->first_key});
      bytes = 0;
    }
    bytes += block->bytes;
  }
  return ranges;
}

std::shared_ptr<arrow::RecordBatch> SortedRuns::Read(const KeyRange& range) const {
  const arrow::ipc::DictionaryMemo no_dictionaries;
  arrow::RecordBatchVector batches;
  for (const auto& run : runs_) {
    auto first = std::ranges::lower_bound(run, range.from, {}, &Block::first_key);
    if (first != run.begin()) --first;
    const auto end =
        range.to ? std::ranges::lower_bound(run, *range.to, {}, &Block::first_key) : run.end();
    if (first >= end) continue;
    arrow::io::BufferReader bytes(
        Unwrap(reader_->ReadAt(first->offset, end[-1].offset + end[-1].bytes - first->offset),
               storage::TemporaryLabel()));
    for (; first != end; ++first) {
      batches.push_back(
          Unwrap(arrow::ipc::ReadRecordBatch(schema_, &no_dictionaries,
                                             arrow::ipc::IpcReadOptions::Defaults(), &bytes),
                 storage::TemporaryLabel()));
    }
  }
  return batches.empty() ? Unwrap(arrow::RecordBatch::MakeEmpty(schema_))
                         : order_.Sort(std::move(batches), range);
}

}  // namespace caravan::archive
