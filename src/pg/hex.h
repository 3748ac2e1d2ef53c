#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace caravan::pg {

/// Writes two lower-case digits for each byte, and returns their end.
inline char* WriteHex(std::string_view bytes, char* out) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const unsigned char byte : bytes) {
    *out++ = kDigits[byte >> 4];
    *out++ = kDigits[byte & 0xf];
  }
  return out;
}

/// Writes a byte for each pair of digits. False unless `text` is all such pairs.
inline bool ReadHex(std::string_view text, char* out) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values{};
    values.fill(0xff);
    for (uint8_t i = 0; i < 10; ++i) values['0' + i] = i;
    for (uint8_t i = 10; i < 16; ++i) values['a' + i - 10] = values['A' + i - 10] = i;
    return values;
  }();
  unsigned seen = 0;
  for (size_t i = 0; i + 1 < text.size(); i += 2) {
    const unsigned high = kValues[static_cast<uint8_t>(text[i])];
    const unsigned low = kValues[static_cast<uint8_t>(text[i + 1])];
    seen |= high | low;
    *out++ = static_cast<char>(high << 4 | low);
  }
  return seen < 16 && text.size() % 2 == 0;
}

}  // namespace caravan::pg
