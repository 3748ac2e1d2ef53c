#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace caravan::postgres {

/// PostgreSQL's default hash of one value that is not NULL, as a little-endian server computes it.
/// `wire` is the value in binary wire form, without its length, and as the column would store it:
/// rounded to the column's precision, and in the database's encoding.
/// Citus places rows by the same number, read as signed.
using ColumnHash = uint32_t (*)(std::string_view wire);

uint32_t HashInt2(std::string_view wire);
uint32_t HashInt4(std::string_view wire);   // Also date.
uint32_t HashInt8(std::string_view wire);   // Also timestamp and timestamptz.
uint32_t HashBytes(std::string_view wire);  // For text, varchar and uuid.
uint32_t HashBpchar(std::string_view wire);
uint32_t HashNumeric(std::string_view wire);

/// The function for a type, by any name that pg::Type takes; nullptr if we cannot hash that type.
ColumnHash FindColumnHash(std::string_view type);

/// Adds the next column of a distribution key to the key's hash, which starts at 0.
/// The hash of a NULL is 0.
constexpr uint32_t CombineHash(uint32_t key, uint32_t column) { return std::rotl(key, 1) ^ column; }

/// The content id of the segment that stores a key. `segments` is the table's numsegments.
int SegmentOf(uint32_t key, int segments);

}  // namespace caravan::postgres
