#include "files/write/parquet_tuning.h"

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <parquet/schema.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <span>
#include <vector>

namespace caravan::files {
namespace {

using parquet::Encoding;

constexpr int64_t kMostSampled = 4096;
/// What an empty dictionary's hash table and buffers take.
constexpr int64_t kDictionaryOverhead = 32 << 10;

/// A number for each value that is not null: an integer itself, otherwise a hash.
std::vector<int64_t> Sample(const arrow::Array& array, bool integers) {
  std::vector<int64_t> values;
  const int width = array.type()->byte_width();
  const auto* const fixed = array.data()->GetValues<char>(1, 0);
  for (int64_t row = 0; row < std::min(array.length(), kMostSampled); ++row) {
    if (array.IsNull(row)) continue;
    const std::string_view bytes =
        width > 0 ? std::string_view(fixed + (array.offset() + row) * width, width)
                  : static_cast<const arrow::BinaryArray&>(array).GetView(row);
    int64_t value = integers && (bytes.back() & 0x80) != 0 ? -1 : 0;
    if (integers) {
      std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
    } else {
      value = static_cast<int64_t>(std::hash<std::string_view>()(bytes));
    }
    values.push_back(value);
  }
  return values;
}

/// The bits that DELTA_BINARY_PACKED would spend on a value.
double DeltaBits(std::span<const int64_t> values) {
  constexpr size_t kBlock = 32;
  double bits = 0;
  for (size_t start = 1; start < values.size(); start += kBlock) {
    const size_t end = std::min(start + kBlock, values.size());
    std::vector<int64_t> deltas;
    for (size_t i = start; i < end; ++i) {
      deltas.push_back(static_cast<int64_t>(static_cast<uint64_t>(values[i]) - values[i - 1]));
    }
    const auto [low, high] = std::ranges::minmax(deltas);
    bits += static_cast<double>(std::bit_width(static_cast<uint64_t>(high) - low) * deltas.size());
  }
  return bits / static_cast<double>(values.size());
}

/// The bits of a dictionary index, or nullopt if most values that follow are likely to be new.
std::optional<int> DictionaryBits(std::vector<int64_t> values) {
  std::ranges::sort(values);
  size_t distinct = 0;
  size_t seen_once = 0;
  for (auto run = values.begin(); run != values.end(); ++distinct) {
    const auto next = std::upper_bound(run, values.end(), *run);
    if (next - run == 1) ++seen_once;
    run = next;
  }
  if (2 * seen_once > values.size()) return std::nullopt;
  return std::bit_width(distinct + seen_once - 1);
}

Encoding::type Choose(const arrow::Array& array, parquet::Type::type physical, bool dictionaries) {
  const bool integers = physical == parquet::Type::INT32 || physical == parquet::Type::INT64;
  const bool strings = arrow::is_binary_like(array.type_id());
  const Encoding::type otherwise = integers  ? Encoding::DELTA_BINARY_PACKED
                                   : strings ? Encoding::DELTA_LENGTH_BYTE_ARRAY
                                             : Encoding::PLAIN;
  const bool fixed = arrow::is_fixed_width(array.type_id()) && array.type()->byte_width() > 0;
  if (!dictionaries || !(strings || fixed)) return otherwise;
  const std::vector<int64_t> values = Sample(array, integers);
  if (values.empty()) return otherwise;
  const auto index_bits = DictionaryBits(values);
  if (!index_bits || (integers && DeltaBits(values) <= *index_bits)) return otherwise;
  return Encoding::RLE_DICTIONARY;
}

}  // namespace

std::shared_ptr<parquet::WriterProperties> TuneParquet(const parquet::WriterProperties& base,
                                                       const parquet::SchemaDescriptor& leaves,
                                                       const arrow::RecordBatch& sample,
                                                       int64_t memory) {
  const int64_t share = memory / leaves.num_columns();
  const bool dictionaries = share >= 2 * kDictionaryOverhead;
  parquet::WriterProperties::Builder builder(base);
  builder.data_pagesize(std::clamp<int64_t>(share / 8, 4 << 10, 256 << 10))
      ->dictionary_pagesize_limit(std::clamp<int64_t>(share / 8, 4 << 10, 1 << 20));
  if (!dictionaries) builder.disable_dictionary();

  // Settings go by path, which a column called "a.b" shares with the field b of a column a.
  std::map<std::string, int> uses;
  for (int i = 0; i < leaves.num_columns(); ++i) ++uses[leaves.Column(i)->path()->ToDotString()];
  for (int i = 0; i < leaves.num_columns(); ++i) {
    const parquet::schema::Node& root = *leaves.GetColumnRoot(i);
    if (!root.is_primitive() || uses[root.name()] > 1) continue;
    const auto encoding = Choose(*sample.column(leaves.group_node()->FieldIndex(root)),
                                 leaves.Column(i)->physical_type(), dictionaries);
    if (encoding == Encoding::RLE_DICTIONARY) continue;
    builder.disable_dictionary(root.name())->encoding(root.name(), encoding);
  }
  return builder.build();
}

}  // namespace caravan::files
