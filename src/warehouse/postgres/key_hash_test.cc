#include "warehouse/postgres/key_hash.h"

#include <arrow/util/endian.h>
#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace caravan::postgres {
namespace {

struct Value {
  std::string type;
  std::optional<std::string> wire;
};

template <typename T>
std::string Wire(T value) {
  value = arrow::bit_util::ToBigEndian(value);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

Value Int2(int16_t value) { return {"int2", Wire(value)}; }
Value Int4(int32_t value) { return {"int4", Wire(value)}; }
Value Int8(int64_t value) { return {"int8", Wire(value)}; }
Value Date(int32_t days_since_2000) { return {"date", Wire(days_since_2000)}; }

constexpr uint16_t kNegative = 0x4000;
constexpr uint16_t kNan = 0xC000;

Value Numeric(int16_t weight, const std::vector<int16_t>& digits, uint16_t sign = 0) {
  constexpr int16_t kScale = 12;
  std::string wire =
      Wire(static_cast<int16_t>(digits.size())) + Wire(weight) + Wire(sign) + Wire(kScale);
  for (const int16_t digit : digits) wire += Wire(digit);
  return {"numeric", wire};
}

// The column hashes, and the segments out of 2, are those of a running Greenplum 6.24.3.
TEST(SegmentHash, PlacesKeysAsGreenplumDoes) {
  static constexpr std::array kClusterSizes = {2, 3, 16, 144};
  struct Case {
    std::vector<Value> key;
    uint32_t hash;
    std::array<int, kClusterSizes.size()> segments;
  };
  const Value kNull = {"int4", std::nullopt};
  const Value kUuid = {"uuid", Wire(0xa0eebc999c0b4ef8) + Wire(0xbb6d6bb9bd380a11)};
  const std::vector<Case> cases = {
      {{Int2(1)}, 0x8e731746, {1, 1, 4, 116}},
      {{Int2(-1)}, 0x16fe094a, {0, 2, 11, 122}},
      {{Int2(-32768)}, 0x0b8ad156, {0, 2, 10, 36}},
      {{Int4(0)}, 0xefbec0af, {1, 1, 1, 141}},
      {{Int4(1)}, 0x8e731746, {1, 1, 4, 116}},
      {{Int4(2)}, 0x439edcf6, {0, 0, 9, 51}},
      {{Int4(-1)}, 0x16fe094a, {0, 2, 11, 122}},
      {{Int4(2147483647)}, 0xfa3b9613, {1, 1, 15, 59}},
      {{Int4(-2147483648)}, 0xa5243fb7, {1, 1, 11, 66}},
      {{kNull}, 0x00000000, {0, 0, 0, 0}},
      {{Int8(1)}, 0x8e731746, {1, 1, 4, 116}},
      {{Int8(-1)}, 0x16fe094a, {0, 2, 11, 122}},
      {{Int8(4294967296)}, 0x8e731746, {1, 1, 4, 116}},
      {{Int8(-4294967297)}, 0xb5f73281, {1, 1, 8, 73}},
      {{Int8(INT64_MAX)}, 0xa5243fb7, {1, 1, 11, 66}},
      {{Int8(INT64_MIN)}, 0xfa3b9613, {1, 1, 15, 59}},
      {{{"text", ""}}, 0xa7ea466d, {0, 2, 14, 31}},
      {{{"text", "a"}}, 0x401370b1, {0, 2, 11, 11}},
      {{{"text", "abc"}}, 0xd12feb97, {0, 0, 12, 70}},
      {{{"text", "abc "}}, 0x5f54564a, {0, 0, 11, 68}},
      {{{"text", "hello world"}}, 0x3ce64a27, {0, 0, 5, 114}},
      {{{"text", "hello world!"}}, 0x5374aedf, {1, 1, 5, 76}},
      {{{"text", "hello, greenplum"}}, 0x53264938, {1, 1, 11, 48}},
      {{{"text", "abcdefghijklmnopqrstuvwx"}}, 0x4a99b38f, {1, 1, 1, 51}},
      {{{"text", "Привет"}}, 0x7f221275, {1, 2, 8, 110}},
      {{{"text", "Съешь ещё этих мягких булок"}}, 0xa9aa08de, {1, 1, 14, 74}},
      {{{"text", "€ 😀"}}, 0x0f6104af, {0, 2, 15, 86}},
      {{{"varchar", "abc"}}, 0xd12feb97, {0, 0, 12, 70}},
      {{{"varchar", "abc "}}, 0x5f54564a, {0, 0, 11, 68}},
      {{{"varchar", "Москва"}}, 0x1c88c352, {0, 2, 2, 133}},
      {{{"bpchar", "abc"}}, 0xd12feb97, {0, 0, 12, 70}},
      {{{"bpchar", "abc  "}}, 0xd12feb97, {0, 0, 12, 70}},
      {{{"bpchar", ""}}, 0xa7ea466d, {0, 2, 14, 31}},
      {{{"bpchar", "Ёж"}}, 0xe041e0de, {1, 1, 10, 106}},
      {{kUuid}, 0x44d2cf05, {1, 1, 1, 36}},
      {{{"uuid", std::string(16, '\0')}}, 0x50af2853, {0, 0, 4, 110}},
      {{Date(0)}, 0xefbec0af, {1, 1, 1, 141}},
      {{Date(-1)}, 0x16fe094a, {0, 2, 11, 122}},
      {{Date(8825)}, 0x56d6c099, {1, 1, 1, 29}},
      {{Date(INT32_MAX)}, 0xfa3b9613, {1, 1, 15, 59}},
      {{Date(INT32_MIN)}, 0xa5243fb7, {1, 1, 11, 66}},
      {{{"timestamp", Wire<int64_t>(762525296789012)}}, 0xe3411e7d, {1, 1, 15, 15}},
      {{{"timestamp", Wire<int64_t>(-946684800000001)}}, 0xa11e3c8d, {0, 0, 4, 32}},
      {{{"timestamp", Wire<int64_t>(INT64_MAX)}}, 0xa5243fb7, {1, 1, 11, 66}},
      {{{"timestamptz", Wire<int64_t>(762525296789012)}}, 0xe3411e7d, {1, 1, 15, 15}},
      {{{"timestamptz", Wire<int64_t>(INT64_MIN)}}, 0xfa3b9613, {1, 1, 15, 59}},
      {{Numeric(0, {0})}, 0xffffffff, {0, 2, 5, 74}},
      {{Numeric(0, {}, kNan)}, 0x00000000, {0, 0, 0, 0}},
      {{Numeric(0, {1})}, 0x4ef7e348, {1, 2, 3, 20}},
      {{Numeric(0, {1, 0}, kNegative)}, 0x4ef7e348, {1, 2, 3, 20}},
      {{Numeric(1, {1, 0})}, 0x4ef7e349, {1, 1, 1, 110}},
      {{Numeric(0, {0, 0, 1000})}, 0x7458b6dc, {1, 1, 6, 33}},
      {{Numeric(1, {1, 2345, 6789})}, 0x865541e9, {1, 1, 11, 47}},
      {{Numeric(7, {12, 3456, 7890, 1234, 5678, 9012, 3456, 7890, 1234, 5678, 9000})},
       0xd0d21f33,
       {0, 2, 3, 62}},
      {{Numeric(0, {1, 100})}, 0x7aff8e5d, {1, 1, 7, 7}},
      {{Int4(1), Int4(2)}, 0x5f78f27b, {1, 1, 8, 111}},
      {{Int4(2), Int4(1)}, 0x094eaeaa, {0, 0, 0, 0}},
      {{Int4(1), kNull}, 0x1ce62e8d, {1, 1, 4, 4}},
      {{kNull, Int4(1)}, 0x8e731746, {1, 1, 4, 116}},
      {{kNull, kNull}, 0x00000000, {0, 0, 0, 0}},
      {{Int8(42), {"text", "Привет"}}, 0xccdbefe5, {0, 0, 8, 97}},
      {{{"text", "abc"}, kNull, Numeric(0, {0, 5000})}, 0xce0f9d54, {0, 0, 11, 11}},
      {{kUuid, {"timestamptz", Wire<int64_t>(762525296000000)}, Int2(-7), {"bpchar", "abc"}},
       0x9157d91d,
       {1, 1, 6, 6}},
  };
  for (const auto& [key, expected, segments] : cases) {
    SCOPED_TRACE(key[0].type + " " + testing::PrintToString(key[0].wire));
    uint32_t hash = 0;
    for (const auto& [type, wire] : key) {
      hash = CombineHash(hash, wire ? FindColumnHash(type)(*wire) : 0);
    }
    EXPECT_EQ(hash, expected);
    for (size_t i = 0; i < segments.size(); ++i) {
      EXPECT_EQ(SegmentOf(hash, kClusterSizes[i]), segments[i]);
    }
  }
}

TEST(SegmentHash, DoesNotGuessAtOtherTypes) { EXPECT_EQ(FindColumnHash("float8"), nullptr); }

}  // namespace
}  // namespace caravan::postgres
