#include "warehouse/postgres/key_hash.h"

#include <arrow/util/endian.h>
#include <arrow/util/small_vector.h>
#include <arrow/util/ubsan.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <utility>

#include "pg/type.h"

namespace caravan::postgres {
namespace {

template <typename T>
T Load(const char* bytes) {
  return arrow::util::SafeLoadAs<T>(reinterpret_cast<const uint8_t*>(bytes));
}

template <typename T>
T FromWire(std::string_view wire) {
  assert(wire.size() >= sizeof(T));
  return arrow::bit_util::FromBigEndian(Load<T>(&wire[0]));
}

uint32_t Word(const char* bytes) {
  return arrow::bit_util::FromLittleEndian(Load<uint32_t>(bytes));
}

/// The state of Bob Jenkins' lookup3, seeded as PostgreSQL seeds it.
struct Lookup3 {
  explicit Lookup3(size_t length)
      : a(0x9e3779b9U + static_cast<uint32_t>(length) + 3923095U), b(a), c(a) {}

  void Mix() {
    const auto round = [](uint32_t& x, uint32_t y, uint32_t& z, int bits) {
      x = (x - z) ^ std::rotl(z, bits);
      z += y;
    };
    round(a, b, c, 4);
    round(b, c, a, 6);
    round(c, a, b, 8);
    round(a, b, c, 16);
    round(b, c, a, 19);
    round(c, a, b, 4);
  }

  uint32_t Finish() {
    const auto round = [](uint32_t& x, uint32_t y, int bits) { x = (x ^ y) - std::rotl(y, bits); };
    round(c, b, 14);
    round(a, c, 11);
    round(b, a, 25);
    round(c, b, 16);
    round(a, c, 4);
    round(b, a, 14);
    round(c, b, 24);
    return c;
  }

  uint32_t a, b, c;
};

uint32_t HashWord(uint32_t word) {
  Lookup3 state(sizeof word);
  state.a += word;
  return state.Finish();
}

}  // namespace

uint32_t HashInt2(std::string_view wire) { return HashWord(FromWire<int16_t>(wire)); }

uint32_t HashInt4(std::string_view wire) { return HashWord(FromWire<uint32_t>(wire)); }

uint32_t HashInt8(std::string_view wire) {
  // Folded so that a value which fits a narrower integer hashes like it.
  const auto value = FromWire<int64_t>(wire);
  const auto high = static_cast<uint32_t>(value >> 32);
  return HashWord(static_cast<uint32_t>(value) ^ (value < 0 ? ~high : high));
}

uint32_t HashBytes(std::string_view wire) {
  constexpr size_t kStride = 12;
  Lookup3 state(wire.size());
  for (; wire.size() >= kStride; wire.remove_prefix(kStride)) {
    state.a += Word(&wire[0]);
    state.b += Word(&wire[4]);
    state.c += Word(&wire[8]);
    state.Mix();
  }
  std::array<char, kStride> rest{};
  std::ranges::copy(wire, rest.begin());
  state.a += Word(&rest[0]);
  state.b += Word(&rest[4]);
  state.c += Word(&rest[8]) << 8;
  return state.Finish();
}

uint32_t HashBpchar(std::string_view wire) {
  return HashBytes(wire.substr(0, wire.find_last_not_of(' ') + 1));
}

uint32_t HashNumeric(std::string_view wire) {
  // Four 16-bit fields (count, weight, sign, scale), then the base-10000 digits.
  constexpr uint16_t kNotFinite = 0xC000;
  constexpr std::string_view kZeroDigit("\0\0", 2);
  if ((FromWire<uint16_t>(wire.substr(4)) & kNotFinite) == kNotFinite) return 0;

  int weight = FromWire<int16_t>(wire.substr(2));
  std::string_view digits = wire.substr(8);
  for (; digits.starts_with(kZeroDigit); digits.remove_prefix(2)) --weight;
  while (digits.ends_with(kZeroDigit)) digits.remove_suffix(2);
  if (digits.empty()) return ~uint32_t{0};

  arrow::internal::SmallVector<char, 24> stored(digits.size());
  for (size_t i = 0; i < digits.size(); ++i) stored[i] = digits[i ^ 1];
  return HashBytes({stored.data(), stored.size()}) ^ static_cast<uint32_t>(weight);
}

ColumnHash FindColumnHash(std::string_view type) {
  static constexpr std::pair<std::string_view, ColumnHash> kHashes[] = {
      {"smallint", HashInt2},
      {"integer", HashInt4},
      {"bigint", HashInt8},
      {"date", HashInt4},
      {"timestamp without time zone", HashInt8},
      {"timestamp with time zone", HashInt8},
      {"text", HashBytes},
      {"uuid", HashBytes},
      {"character varying", HashBytes},
      {"character", HashBpchar},
      {"bpchar", HashBpchar},
      {"numeric", HashNumeric},
  };
  const std::string bare = pg::Type(type).bare_name();
  for (const auto& [name, hash] : kHashes) {
    if (name == bare) return hash;
  }
  return nullptr;
}

// Jump consistent hash: Lamping and Veach, arXiv 1406.2294.
int SegmentOf(uint32_t key, int segments) {
  uint64_t random = key;
  int64_t segment = 0;
  while (true) {
    random = random * 2862933555777941757U + 1;
    const double stride = 0x1p31 / static_cast<double>((random >> 33) + 1);
    const auto next = static_cast<int64_t>(static_cast<double>(segment + 1) * stride);
    if (next >= segments) return static_cast<int>(segment);
    segment = next;
  }
}

}  // namespace caravan::postgres
