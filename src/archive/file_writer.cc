#include "archive/file_writer.h"

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "archive/bloom.h"
#include "delta/state.h"
#include "files/write/parquet.h"

namespace caravan::archive {
namespace {

constexpr std::string_view kMagic = "PAR1";
/// Every process holds the statistics of every file.
constexpr int kMeasuredColumns = 32;
/// Longer bounds would swell a footer of many row groups.
constexpr int kLongestBound = 64;
/// A page can end only between the batches that the encoder is given.
constexpr int64_t kBatchBytesAtMost = 1 << 20;
/// Lets each column have the largest pages and dictionary. Row groups are cut here.
constexpr int64_t kColumnBytes = 4 << 20;

}  // namespace

std::vector<int> Design::measured() const {
  std::vector<int> places;
  for (int i = 0; i < schema->num_fields(); ++i) {
    const bool is_time = schema->field(i)->type()->id() == arrow::Type::TIMESTAMP;
    if (i < kMeasuredColumns || is_time || std::ranges::count(sort_by, i) > 0) places.push_back(i);
  }
  return places;
}

FileWriter::FileWriter(Design design, Emit emit)
    : design_(std::move(design)),
      emit_(std::move(emit)),
      encoding_(files::MakeParquetEncoding(design_.schema, {arrow::Compression::ZSTD, 1})),
      statistics_(design_.schema->fields(), design_.measured()) {
  Write({std::make_shared<arrow::Buffer>(kMagic)});
}

std::vector<FileWriter::RowGroup> FileWriter::Encode(const arrow::RecordBatchVector& rows,
                                                     int64_t bytes) const {
  int64_t left = 0;
  for (const auto& batch : rows) left += PlainBytes(*batch, batch->num_rows());
  // Equal groups, rather than a runt at the end.
  bytes = left / std::max<int64_t>((left + bytes / 2) / bytes, 1) + 1;
  const int64_t step = bytes / (bytes / kBatchBytesAtMost + 1) + 1;

  const auto encoder = encoding_->MakeEncoder(kColumnBytes * design_.schema->num_fields());
  std::vector<RowGroup> groups;
  arrow::RecordBatchVector pending;
  int64_t held = 0;
  for (const auto& batch : rows) {
    if (batch->num_rows() == 0) continue;
    for (auto& part : CutBySize(*batch, step)) {
      const int64_t size = PlainBytes(*part, part->num_rows());
      pending.push_back(std::move(part));
      held += size;
      left -= size;
      if (left > 0 && (held < bytes || left < bytes / 4)) continue;
      groups.push_back(EncodeGroup(std::exchange(pending, {}), *encoder));
      held = 0;
    }
  }
  return groups;
}

FileWriter::RowGroup FileWriter::EncodeGroup(const arrow::RecordBatchVector& rows,
                                             files::Encoder& encoder) const {
  RowGroup group;
  for (const auto& batch : rows) {
    encoder.Add({.rows = batch->num_rows(), .columns = batch->columns()});
    group.facts.Include(*batch);
  }
  group.piece = encoder.Cut();
  for (const int column : design_.blooms) {
    arrow::ArrayVector values;
    for (const auto& batch : rows) values.push_back(batch->column(column));
    group.blooms.push_back(MakeBloom(values));
  }
  return group;
}

void FileWriter::Add(const RowGroup& group) {
  const auto& metadata =
      std::any_cast<const std::shared_ptr<parquet::FileMetaData>&>(group.piece.layout);
  if (!first_) {
    first_ = metadata;
    parquet::WriterProperties::Builder properties;
    footer_.emplace(*first_->schema(), properties.compression(arrow::Compression::ZSTD)
                                           ->max_statistics_size(kLongestBound)
                                           ->build());
  }
  const int64_t shift = size_ - std::ssize(kMagic);
  Write(group.piece.buffers);
  parquet::IndexLocations blooms;
  for (size_t i = 0; i < group.blooms.size(); ++i) {
    blooms.push_back(
        {{0, design_.blooms[i]}, {size_, static_cast<int32_t>(group.blooms[i]->size())}});
    Write({group.blooms[i]});
  }
  const auto layout = metadata->RowGroup(0);
  footer_->Add(*layout, shift, blooms);
  statistics_.Add(*layout);
  if (!design_.sort_by.empty()) {
    const int column = design_.sort_by.front();
    guide_.groups.push_back(
        {delta::BoundsOf(*layout, column, *design_.schema->field(column)->type())});
  }
  facts_.tally += group.facts.tally;
  facts_.plain_bytes += group.facts.plain_bytes;
  facts_.newest = std::max(facts_.newest, group.facts.newest);
}

delta::Add FileWriter::Finish() {
  const bool has_guide = guide_.groups.size() > 1;
  const auto pairs = std::make_shared<arrow::KeyValueMetadata>();
  if (has_guide) pairs->Append(kGuideKey, std::to_string(size_));
  if (!design_.left_out.empty())
    pairs->Append(kLeftOutKey, fmt::to_string(fmt::join(design_.left_out, " ")));
  const auto footer = footer_.value().Finish(pairs->size() > 0 ? pairs : nullptr);
  if (has_guide) {
    guide_.column = design_.schema->field(design_.sort_by.front())->name();
    guide_.head_bytes = footer[0]->size();
    guide_.counts_bytes = footer[1]->size();
    for (size_t i = 0; i < guide_.groups.size(); ++i)
      guide_.groups[i].footer_bytes = footer[2 + i]->size();
    const auto guide = arrow::Buffer::FromString(guide_.Encode());
    facts_.guide = {size_, guide->size()};
    Write({guide});
  }
  Write(footer);
  Write({std::make_shared<arrow::Buffer>(kMagic)});
  facts_.checksum = checksum_.hex();
  facts_.columns = design_.schema->num_fields();
  delta::Add entry{
      .size = size_, .modified = delta::ToMillis(Now()), .stats = statistics_.Encode()};
  facts_.WriteTo(entry);
  return entry;
}

void FileWriter::Write(const arrow::BufferVector& buffers) {
  for (const auto& buffer : buffers) {
    checksum_.Add(std::string_view(*buffer));
    size_ += buffer->size();
  }
  emit_(buffers);
}

FreshFile EncodeFresh(Day day, const arrow::RecordBatchVector& rows) {
  FreshFile file;
  FileWriter writer({rows.at(0)->schema()}, [&](const arrow::BufferVector& buffers) {
    file.bytes.insert(file.bytes.end(), buffers.begin(), buffers.end());
  });
  for (const auto& group : writer.Encode(rows, kFreshGroupBytes)) writer.Add(group);
  writer.facts().day = day;
  writer.facts().waiting_since = Now();
  file.entry = writer.Finish();
  return file;
}

}  // namespace caravan::archive
