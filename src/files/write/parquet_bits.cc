#include "files/write/parquet_bits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace caravan::files {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kGroup = 8;  // Packed values come in groups that fill whole bytes.
constexpr size_t kOverrun = sizeof(uint64_t);

/// With the width known at compile time, a group is a few shifts and one store.
template <typename U, size_t kWidth>
void PackGroups(const U* values, size_t groups, char* out) {
  for (; groups > 0; --groups, values += kGroup, out += kWidth) {
    std::array<uint64_t, kWidth / 8 + 1> words{};
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i) {
      const size_t word = i * kWidth / 64;
      const size_t bit = i * kWidth % 64;
      words[word] |= uint64_t{values[i]} << bit;
      if (bit + kWidth > 64) words[word + 1] |= uint64_t{values[i]} >> (64 - bit) % 64;
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < (kWidth + 7) / 8; ++i) std::memcpy(out + 8 * i, &words[i], 8);
  }
}

/// Returns the end of the packed bytes, and may write up to kOverrun more.
template <typename U>
char* Pack(const U* values, size_t groups, size_t width, char* out) {
  static constexpr auto kPackers = []<size_t... kWidths>(std::index_sequence<kWidths...>) {
    return std::array{&PackGroups<U, kWidths>...};
  }(std::make_index_sequence<std::numeric_limits<U>::digits + 1>());
  kPackers[width](values, groups, out);
  return out + groups * width;
}

void AppendPackedRun(std::span<const uint32_t> values, size_t width, std::string& out) {
  if (values.empty()) return;
  const size_t whole = values.size() / kGroup;
  const size_t groups = (values.size() + kGroup - 1) / kGroup;
  std::array<uint32_t, kGroup> last{};
  std::ranges::copy(values.subspan(whole * kGroup), last.begin());

  AppendVarint(groups << 1 | 1, out);
  const size_t start = out.size();
  out.resize(start + groups * width + kOverrun);
  Pack(last.data(), groups - whole, width, Pack(values.data(), whole, width, &out[start]));
  out.resize(out.size() - kOverrun);
}

void AppendRepeatedRun(uint32_t value, size_t count, size_t width, std::string& out) {
  AppendVarint(count << 1, out);
  out.append(reinterpret_cast<const char*>(&value), (width + 7) / 8);
}

void AppendZigzag(int64_t value, std::string& out) {
  AppendVarint(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63), out);
}

template <typename T>
void AppendDeltasOf(std::span<const T> values, std::string& out) {
  using U = std::make_unsigned_t<T>;  // Differences wrap round.
  constexpr size_t kMiniblock = 32;
  constexpr size_t kMiniblocks = 4;
  constexpr size_t kBlock = kMiniblock * kMiniblocks;
  AppendVarint(kBlock, out);
  AppendVarint(kMiniblocks, out);
  AppendVarint(values.size(), out);
  AppendZigzag(values.empty() ? 0 : values[0], out);

  std::array<U, kBlock> deltas{};
  std::array<char, kMiniblocks + sizeof deltas + kOverrun> block{};
  for (size_t start = 1; start < values.size(); start += kBlock) {
    const size_t count = std::min(kBlock, values.size() - start);
    T least = std::numeric_limits<T>::max();
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
      deltas[i] = static_cast<U>(values[start + i]) - static_cast<U>(values[start + i - 1]);
      least = std::min(least, static_cast<T>(deltas[i]));
    }
    std::fill(deltas.begin() + count, deltas.end(), static_cast<U>(least));

    char* end = block.data() + kMiniblocks;
    for (size_t mini = 0; mini < kMiniblocks; ++mini) {
      U* const first = &deltas[mini * kMiniblock];
      U bits = 0;
      for (size_t i = 0; i < kMiniblock; ++i) bits |= first[i] -= static_cast<U>(least);
      block[mini] = static_cast<char>(std::bit_width(bits));
      end = Pack(first, kMiniblock / kGroup, std::bit_width(bits), end);
    }
    AppendZigzag(least, out);
    out.append(block.data(), end - block.data());
  }
}

}  // namespace

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void AppendIndices(std::span<const uint32_t> indices, int width, std::string& out) {
  constexpr size_t kShortestRun = 32;  // Shorter ones are left to the compressor.
  out += static_cast<char>(width);
  size_t written = 0;
  for (size_t at = 0; at + kShortestRun <= indices.size();) {
    const size_t start = std::exchange(at, at + kShortestRun);
    const uint32_t* const run = &indices[start];
    uint32_t differences = 0;
    for (size_t i = 0; i < kShortestRun; ++i) differences |= run[i] ^ *run;
    if (differences != 0) continue;
    while (at < indices.size() && indices[at] == *run) ++at;
    AppendPackedRun(indices.subspan(written, start - written), width, out);
    AppendRepeatedRun(*run, at - start, width, out);
    written = at;
  }
  AppendPackedRun(indices.subspan(written), width, out);
}

void AppendLevels(std::span<const uint8_t> valid, size_t rows, std::string& out) {
  const size_t start = out.size();
  uint32_t length = 0;
  out.append(sizeof length, '\0');
  if (valid.empty()) {
    AppendRepeatedRun(1, rows, 1, out);
  } else {  // A bitmap is a packed run already.
    AppendVarint(valid.size() << 1 | 1, out);
    out.append(reinterpret_cast<const char*>(valid.data()), valid.size());
  }
  length = static_cast<uint32_t>(out.size() - start - sizeof length);
  std::memcpy(&out[start], &length, sizeof length);
}

void AppendDeltas(std::span<const int32_t> values, std::string& out) {
  AppendDeltasOf(values, out);
}

void AppendDeltas(std::span<const int64_t> values, std::string& out) {
  AppendDeltasOf(values, out);
}

}  // namespace caravan::files
