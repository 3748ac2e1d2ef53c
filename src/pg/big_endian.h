#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "pg/cells.h"

namespace caravan::pg {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T SwapBytes(T value) {
  if constexpr (sizeof(T) == 2) {
    return std::bit_cast<T>(__builtin_bswap16(std::bit_cast<uint16_t>(value)));
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(__builtin_bswap32(std::bit_cast<uint32_t>(value)));
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(__builtin_bswap64(std::bit_cast<uint64_t>(value)));
  } else {
    return value;
  }
}

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return SwapBytes(value);
}

/// Returns the end of what it wrote.
template <typename T>
char* Store(T value, char* out) {
  value = SwapBytes(value);
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

/// Writes a cell after its size, as in a binary row or array.
inline char* StoreField(Cell cell, char* out) {
  return Append(cell, Store(IsNull(cell) ? -1 : static_cast<int32_t>(cell.size()), out));
}

}  // namespace caravan::pg
