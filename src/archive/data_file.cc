#include "archive/data_file.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/ubsan.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <iterator>
#include <numeric>
#include <sstream>

#include "archive/bloom.h"
#include "delta/log.h"
#include "files/write/parquet_footer.h"
#include "storage/input.h"
#include "store/checksum.h"

namespace caravan::archive {
namespace {

constexpr int64_t kEndBytes = 8;  // The footer's length, and `PAR1`.
/// Up to this size, a file is held in memory and needs no descriptor.
constexpr int64_t kSmallFile = 256 << 10;

/// A log must not lead a reader out of the archive.
const std::string& SafePath(const storage::Folder& folder, const delta::Add& entry) {
  const std::string& path = entry.path;
  if (path.starts_with('/') || path.find_first_of(":%") != std::string::npos ||
      path.find("..") != std::string::npos) {
    throw delta::Damage(fmt::format("{} lists a file that Caravan would not write: {}",
                                    folder.label(), Excerpt(path)));
  }
  return path;
}

}  // namespace

DataFile::DataFile(std::shared_ptr<arrow::io::RandomAccessFile> input,
                   const storage::Folder& folder, const delta::Add& entry)
    : input_(std::move(input)), label_(delta::Locate(folder, entry.path)), size_(entry.size) {
  if (!input_) throw delta::Damage(label_ + " is missing");
  const int64_t size = Unwrap(input_->GetSize(), label_);
  if (size != size_) Fail(fmt::format("it has {} bytes, not {}", size, size_));
}

std::unique_ptr<DataFile> DataFile::OpenWhole(storage::Folder& folder, const delta::Add& entry) {
  std::shared_ptr<arrow::io::RandomAccessFile> input;
  if (entry.size > kSmallFile) {
    input = folder.Fetch(SafePath(folder, entry));
  } else if (auto bytes = folder.Read(SafePath(folder, entry))) {
    input = std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(*bytes)));
  }
  std::unique_ptr<DataFile> file(new DataFile(std::move(input), folder, entry));
  store::Checksum checksum;
  for (int64_t offset = 0; offset < entry.size; offset += kSmallFile) {
    checksum.Add(
        std::string_view(*file->ReadAt({offset, std::min(kSmallFile, entry.size - offset)})));
  }
  file->checksum_ = checksum.hex();
  if (const auto facts = Facts::Of(entry); facts && facts->checksum != file->checksum_)
    file->Fail("its checksum is wrong");
  file->ReadFooter();
  return file;
}

std::unique_ptr<DataFile> DataFile::OpenRanges(storage::Folder& folder, const delta::Add& entry,
                                               std::atomic<int64_t>& bytes_read) {
  std::unique_ptr<DataFile> file(
      new DataFile(folder.OpenRanges(SafePath(folder, entry)), folder, entry));
  file->bytes_read_ = &bytes_read;
  return file;
}

void DataFile::Fail(std::string_view why) const {
  throw delta::Damage(fmt::format("{} is damaged: {}", label_, why));
}

void DataFile::Guarded(const std::function<void()>& work) const {
  try {
    work();
  } catch (const parquet::ParquetException& error) {
    Fail(error.what());
  }
}

std::shared_ptr<arrow::Buffer> DataFile::ReadAt(Place place) const {
  if (place.offset < 0 || place.length < 0 || place.length > size_ - place.offset)
    Fail("it points beyond its end");
  auto bytes = Unwrap(input_->ReadAt(place.offset, place.length), label_);
  if (bytes->size() != place.length) Fail("it ends early");
  if (bytes_read_ != nullptr) *bytes_read_ += place.length;
  return bytes;
}

std::optional<Guide> DataFile::ReadGuide(Place place) const {
  return place.length == 0 ? std::nullopt : Guide::Decode(std::string_view(*ReadAt(place)));
}

void DataFile::ParseFooter(const std::string& bytes) {
  Guarded([&] {
    auto length = static_cast<uint32_t>(bytes.size());
    footer_ = parquet::FileMetaData::Make(bytes.data(), &length);
  });
}

void DataFile::ReadFooter() {
  const auto length =
      arrow::util::SafeLoadAs<uint32_t>(ReadAt({size_ - kEndBytes, kEndBytes})->data());
  footer_start_ = size_ - kEndBytes - length;
  ParseFooter(ReadAt({footer_start_, length})->ToString());
}

void DataFile::ReadFooter(const Guide& guide, Place guide_place, size_t first, size_t last) {
  footer_start_ = guide_place.offset + guide_place.length;
  std::vector<int64_t> starts = {footer_start_ + guide.head_bytes + guide.counts_bytes};
  for (const Guide::Group& group : guide.groups)
    starts.push_back(starts.back() + group.footer_bytes);
  const auto between = [&](int64_t from, int64_t to) {
    return ReadAt({from, to - from})->ToString();
  };
  ParseFooter(between(footer_start_, footer_start_ + guide.head_bytes) +
              files::FooterCounts(0, last + 1 - first) + between(starts[first], starts[last + 1]) +
              between(starts.back(), size_ - kEndBytes));
}

Place DataFile::guide_place() const {
  const auto& pairs = footer_->key_value_metadata();
  if (!pairs || !pairs->Contains(kGuideKey)) return {};
  const int64_t offset = std::stoll(Unwrap(pairs->Get(kGuideKey)));
  return {offset, footer_start_ - offset};
}

std::set<std::string> DataFile::left_out() const {
  const auto& pairs = footer_->key_value_metadata();
  std::istringstream paths(pairs ? pairs->Get(kLeftOutKey).ValueOr("") : "");
  return {std::istream_iterator<std::string>(paths), std::istream_iterator<std::string>()};
}

std::vector<int> DataFile::all_groups() const {
  std::vector<int> groups(footer_->num_row_groups());
  std::iota(groups.begin(), groups.end(), 0);
  return groups;
}

int DataFile::Find(const std::string& column) const {
  // By node, since a name may have a dot.
  const parquet::schema::GroupNode& root = *footer_->schema()->group_node();
  const int field = root.FieldIndex(column);
  return field < 0 ? -1 : footer_->schema()->ColumnIndex(*root.field(field));
}

bool DataFile::MayHold(int group, int column, const arrow::Array& values) const {
  bool may_hold = true;
  Guarded([&] {
    const auto chunk = footer_->RowGroup(group)->ColumnChunk(column);
    const auto offset = chunk->bloom_filter_offset();
    const auto length = chunk->bloom_filter_length();
    if (offset && length) may_hold = MayHoldAny(ReadAt({*offset, *length}), values);
  });
  return may_hold;
}

void DataFile::Read(const std::vector<int>& groups, const std::shared_ptr<arrow::Schema>& schema,
                    int64_t rows, const RowsHandler& handle) const {
  std::vector<int> leaves;
  for (const auto& field : schema->fields()) {
    if (const int leaf = Find(field->name()); leaf >= 0) leaves.push_back(leaf);
  }
  // Some column must count the rows.
  if (leaves.empty()) leaves = {std::max(Find(kPartitionColumn), 0)};
  std::vector<storage::Extent> extents;
  int64_t left = 0;
  std::unique_ptr<parquet::arrow::FileReader> reader;
  Guarded([&] {
    for (const int number : groups) {
      const auto group = footer_->RowGroup(number);
      left += group->num_rows();
      for (const int leaf : leaves) {
        const auto chunk = group->ColumnChunk(leaf);
        extents.push_back({chunk->has_dictionary_page() ? chunk->dictionary_page_offset()
                                                        : chunk->data_page_offset(),
                           chunk->total_compressed_size()});
        if (bytes_read_ != nullptr) *bytes_read_ += extents.back().length;
      }
    }
    parquet::ReaderProperties pages;
    pages.set_page_checksum_verification(checksum_.empty());
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);
    arrays.set_batch_size(std::clamp<int64_t>(left, 1, rows));
    const auto input = checksum_.empty() ? storage::Prefetch(input_, extents) : input_;
    reader = Unwrap(parquet::arrow::FileReader::Make(
                        arrow::default_memory_pool(),
                        parquet::ParquetFileReader::Open(input, pages, footer_), arrays),
                    label_);
  });
  const auto batches = Unwrap(reader->GetRecordBatchReader(groups, leaves), label_);
  while (left > 0) {
    std::shared_ptr<arrow::RecordBatch> stored;
    Guarded([&] {
      if (const arrow::Status status = batches->ReadNext(&stored); !status.ok())
        Fail(status.message());
    });
    if (!stored) Fail("it does not have the rows that its footer counts");
    left -= stored->num_rows();
    arrow::ArrayVector columns;
    for (const auto& field : schema->fields()) {
      const auto column = stored->GetColumnByName(field->name());
      if (column && !column->type()->Equals(field->type()))
        Fail(fmt::format("column {} has another type", Excerpt(field->name())));
      columns.push_back(column ? column
                               : Unwrap(arrow::MakeArrayOfNull(field->type(), stored->num_rows())));
    }
    handle(arrow::RecordBatch::Make(schema, stored->num_rows(), std::move(columns)));
  }
}

}  // namespace caravan::archive
