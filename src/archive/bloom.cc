#include "archive/bloom.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/io/memory.h>
#include <arrow/type_traits.h>
#include <parquet/bloom_filter.h>
#include <parquet/properties.h>
#include <parquet/xxhasher.h>

#include <algorithm>

#include "core/error.h"

namespace caravan::archive {
namespace {

using arrow::Type;
using Filter = parquet::BlockSplitBloomFilter;

/// The size is rounded up to a power of two, so most filters do far better.
constexpr double kFalseHits = 0.03;

/// Leaves out NULLs, and repeats of the value before.
void AddHashes(const arrow::Array& values, std::vector<uint64_t>& hashes) {
  const parquet::XxHasher hasher;
  const auto add = [&](const auto& array) {
    for (const auto value : array) {
      if (!value) continue;
      const uint64_t hash = hasher.Hash(*value);
      if (hashes.empty() || hashes.back() != hash) hashes.push_back(hash);
    }
  };
  if (values.type_id() == Type::INT32) return add(static_cast<const arrow::Int32Array&>(values));
  if (values.type_id() == Type::INT64) return add(static_cast<const arrow::Int64Array&>(values));
  add(static_cast<const arrow::BinaryArray&>(values));
}

}  // namespace

bool CanHaveBloom(const arrow::DataType& type) {
  return type.id() == Type::INT32 || type.id() == Type::INT64 || arrow::is_binary_like(type.id());
}

std::shared_ptr<arrow::Buffer> MakeBloom(const arrow::ArrayVector& values) {
  std::vector<uint64_t> hashes;
  for (const auto& array : values) AddHashes(*array, hashes);
  Filter filter;
  filter.Init(Filter::OptimalNumOfBytes(hashes.size(), kFalseHits));
  filter.InsertHashes(hashes.data(), static_cast<int>(hashes.size()));
  filter.FoldToTargetFpp(kFalseHits);
  const auto bytes = Unwrap(arrow::io::BufferOutputStream::Create());
  filter.WriteTo(bytes.get());
  return Unwrap(bytes->Finish());
}

bool MayHoldAny(const std::shared_ptr<arrow::Buffer>& bloom, const arrow::Array& values) {
  arrow::io::BufferReader bytes(bloom);
  const Filter filter = Filter::Deserialize(parquet::ReaderProperties(), &bytes, bloom->size());
  std::vector<uint64_t> hashes;
  AddHashes(values, hashes);
  return std::ranges::any_of(hashes, [&](uint64_t hash) { return filter.FindHash(hash); });
}

}  // namespace caravan::archive
