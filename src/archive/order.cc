#include "archive/order.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_generate.h>
#include <arrow/util/endian.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace caravan::archive {
namespace {

using arrow::ArrayData;
using arrow::Type;
using arrow::bit_util::GetBit;
using Sources = arrow::ArrayDataVector;

constexpr uint64_t kSign = uint64_t{1} << 63;

struct Row {
  uint32_t batch;
  uint32_t index;
};

struct Keyed {
  std::array<uint64_t, 2> head;  // The first bytes of the key, which nearly always decide.
  uint32_t start;
  uint32_t size;
  Row row;
};

template <typename Unsigned>
void AppendBigEndian(Unsigned value, std::string& key) {
  value = arrow::bit_util::ToBigEndian(value);
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

bool IsValid(const ArrayData& data, int64_t row) {
  return !data.buffers[0] || GetBit(data.buffers[0]->data(), data.offset + row);
}

std::string_view TextAt(const ArrayData& data, int64_t row) {
  const auto* const offsets = data.GetValues<int32_t>(1) + row;
  return {data.GetValues<char>(2, offsets[0]), static_cast<size_t>(offsets[1] - offsets[0])};
}

void AppendValue(const ArrayData& data, int64_t row, std::string& key) {
  switch (data.type->id()) {
    case Type::BOOL:
      key += static_cast<char>(GetBit(data.buffers[1]->data(), data.offset + row));
      return;
    case Type::INT32:
    case Type::DATE32:
      return AppendBigEndian(data.GetValues<uint32_t>(1)[row] ^ 0x8000'0000U, key);
    case Type::DOUBLE: {
      const uint64_t bits = data.GetValues<uint64_t>(1)[row];
      return AppendBigEndian((bits & kSign) != 0 ? ~bits : bits | kSign, key);
    }
    case Type::DECIMAL128: {
      const auto* const halves = data.GetValues<uint64_t>(1, 2 * (data.offset + row));
      AppendBigEndian(halves[1] ^ kSign, key);
      return AppendBigEndian(halves[0], key);
    }
    case Type::STRING:
    case Type::BINARY:
      for (const char c : TextAt(data, row)) {
        key += c;
        if (c == '\0') key += '\1';
      }
      key.append(2, '\0');
      return;
    default:
      return AppendBigEndian(data.GetValues<uint64_t>(1)[row] ^ kSign, key);
  }
}

template <typename Bit>
std::shared_ptr<arrow::Buffer> GatherBits(const Sources& sources, const std::vector<Row>& rows,
                                          Bit bit) {
  auto bits = Unwrap(arrow::AllocateEmptyBitmap(std::ssize(rows)));
  auto row = rows.begin();
  arrow::internal::GenerateBitsUnrolled(bits->mutable_data(), 0, std::ssize(rows), [&] {
    const auto [batch, index] = *row++;
    return bit(*sources[batch], index);
  });
  return bits;
}

template <typename Value>
std::shared_ptr<arrow::Buffer> GatherFixed(const Sources& sources, const std::vector<Row>& rows) {
  std::vector<const Value*> values;
  for (const auto& source : sources) values.push_back(source->GetValues<Value>(1));
  std::shared_ptr<arrow::Buffer> gathered =
      Unwrap(arrow::AllocateBuffer(std::ssize(rows) * sizeof(Value)));
  auto* out = gathered->mutable_data_as<Value>();
  for (const auto [batch, index] : rows) *out++ = values[batch][index];
  return gathered;
}

arrow::BufferVector GatherTexts(const Sources& sources, const std::vector<Row>& rows) {
  struct Texts {
    const int32_t* offsets;
    const char* bytes;
  };
  std::vector<Texts> texts;
  int64_t most = 0;
  for (const auto& source : sources) {
    texts.push_back({source->GetValues<int32_t>(1), source->GetValues<char>(2, 0)});
    most += texts.back().offsets[source->length] - texts.back().offsets[0];
  }
  if (most > INT32_MAX) throw Error("the values of one column are too large to sort");
  std::shared_ptr<arrow::Buffer> offsets =
      Unwrap(arrow::AllocateBuffer((std::ssize(rows) + 1) * 4));
  std::shared_ptr<arrow::Buffer> bytes = Unwrap(arrow::AllocateBuffer(most));
  auto* end = offsets->mutable_data_as<int32_t>();
  auto* const out = bytes->mutable_data_as<char>();
  *end = 0;
  for (const auto [batch, index] : rows) {
    const int32_t start = texts[batch].offsets[index];
    const int32_t size = texts[batch].offsets[index + 1] - start;
    if (size > 0) std::memcpy(out + end[0], texts[batch].bytes + start, size);
    end[1] = end[0] + size;
    ++end;
  }
  return {offsets, arrow::SliceBuffer(bytes, 0, *end)};
}

/// Arrow's Take() would first copy all the sources into one.
std::shared_ptr<ArrayData> Gather(const Sources& sources, const std::vector<Row>& rows) {
  const auto& type = sources.front()->type;
  arrow::BufferVector buffers(1);
  if (std::ranges::any_of(sources, [](const auto& source) { return source->GetNullCount() > 0; })) {
    buffers[0] = GatherBits(sources, rows, IsValid);
  }
  if (arrow::is_binary_like(type->id())) {
    for (auto& buffer : GatherTexts(sources, rows)) buffers.push_back(std::move(buffer));
  } else if (type->id() == Type::BOOL) {
    buffers.push_back(GatherBits(sources, rows, [](const ArrayData& data, int64_t row) {
      return GetBit(data.buffers[1]->data(), data.offset + row);
    }));
  } else if (type->byte_width() == 4) {
    buffers.push_back(GatherFixed<uint32_t>(sources, rows));
  } else if (type->byte_width() == 8) {
    buffers.push_back(GatherFixed<uint64_t>(sources, rows));
  } else {
    buffers.push_back(GatherFixed<std::array<uint64_t, 2>>(sources, rows));
  }
  return ArrayData::Make(type, std::ssize(rows), std::move(buffers));
}

}  // namespace

void Order::AppendKey(const arrow::ArrayDataVector& columns, int64_t row, std::string& key) const {
  for (const int column : columns_) {
    const bool is_valid = IsValid(*columns[column], row);
    key += is_valid ? '\0' : '\1';
    if (is_valid) AppendValue(*columns[column], row, key);
  }
}

std::string Order::KeyOf(const arrow::RecordBatch& batch, int64_t row) const {
  std::string key;
  AppendKey(batch.column_data(), row, key);
  return key;
}

std::shared_ptr<arrow::RecordBatch> Order::Sort(arrow::RecordBatchVector batches,
                                                const KeyRange& range) const {
  std::string keys;
  std::vector<Keyed> keyed;
  for (uint32_t batch = 0; batch < batches.size(); ++batch) {
    const arrow::ArrayDataVector& columns = batches[batch]->column_data();
    for (uint32_t index = 0; index < batches[batch]->num_rows(); ++index) {
      const auto start = static_cast<uint32_t>(keys.size());
      AppendKey(columns, index, keys);
      const std::string_view key = std::string_view(keys).substr(start);
      if (key < range.from || (range.to && key >= *range.to)) continue;
      Keyed& entry =
          keyed.emplace_back(Keyed{{}, start, static_cast<uint32_t>(key.size()), {batch, index}});
      std::memcpy(entry.head.data(), key.data(), std::min(key.size(), sizeof entry.head));
      for (uint64_t& word : entry.head) word = arrow::bit_util::FromBigEndian(word);
    }
  }
  std::ranges::sort(keyed, [all = std::string_view(keys)](const Keyed& a, const Keyed& b) {
    if (a.head[0] != b.head[0]) return a.head[0] < b.head[0];
    if (a.head[1] != b.head[1]) return a.head[1] < b.head[1];
    return all.substr(a.start, a.size) < all.substr(b.start, b.size);
  });
  std::vector<Row> rows(keyed.size());
  std::ranges::transform(keyed, rows.begin(), &Keyed::row);
  keyed = std::vector<Keyed>();
  std::string().swap(keys);

  const auto schema = batches.front()->schema();
  std::vector<Sources> sources(schema->num_fields());
  for (auto& batch : batches) {
    for (size_t i = 0; i < sources.size(); ++i) sources[i].push_back(batch->column_data()[i]);
    batch.reset();
  }
  arrow::ArrayDataVector columns;
  for (Sources& column : sources) columns.push_back(Gather(std::exchange(column, {}), rows));
  return arrow::RecordBatch::Make(schema, std::ssize(rows), std::move(columns));
}

}  // namespace caravan::archive
