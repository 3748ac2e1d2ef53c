#pragma once

#include <emmintrin.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "pg/cells.h"

namespace caravan::pg {

/// Sixteen bytes, on which each operator works side by side.
using Bytes16 = uint8_t __attribute__((vector_size(16)));

/// Where the first byte that passes `test` is, or else the size. `test` is given Bytes16.
template <typename Test>
size_t FindByte(std::string_view text, const Test& test) {
  for (size_t at = 0; at < text.size(); at += sizeof(Bytes16)) {
    Bytes16 block{};
    if (text.size() - at >= sizeof block) {
      std::memcpy(&block, &text[at], sizeof block);
    } else {
      Append(text.substr(at), reinterpret_cast<char*>(&block));
    }
    if (const unsigned marks = _mm_movemask_epi8(std::bit_cast<__m128i>(test(block)))) {
      return std::min(at + std::countr_zero(marks), text.size());
    }
  }
  return text.size();
}

}  // namespace caravan::pg
