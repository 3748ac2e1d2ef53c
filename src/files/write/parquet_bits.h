#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

// Parquet's encodings of integers, as its Encodings.md defines them. Each adds to `out`.

namespace caravan::files {

void AppendVarint(uint64_t value, std::string& out);

/// RLE_DICTIONARY: the width, then runs of one index and runs of bit-packed ones.
void AppendIndices(std::span<const uint32_t> indices, int width, std::string& out);

/// The definition levels of a flat column, with their length first. `valid` is an Arrow bitmap, or
/// empty if no row is null.
void AppendLevels(std::span<const uint8_t> valid, size_t rows, std::string& out);

/// DELTA_BINARY_PACKED.
void AppendDeltas(std::span<const int32_t> values, std::string& out);
void AppendDeltas(std::span<const int64_t> values, std::string& out);

}  // namespace caravan::files
