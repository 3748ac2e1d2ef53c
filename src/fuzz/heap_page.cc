// An input is one small page of a table whose columns are fixed.

#include <arrow/array/array_base.h>

#include "core/error.h"
#include "fuzz/target.h"
#include "pg/heap_decoder.h"
#include "pg/render.h"

namespace caravan::fuzz {
namespace {

using namespace std::string_literals;
using enum pg::Storage;

constexpr size_t kPageBytes = 512;

void Parse(std::string_view input) {
  static const std::vector<pg::Type> kTypes = [] {
    const auto names =
        Split("float8;time;timestamptz;date;smallint;bool;uuid;text;numeric(15,2);numeric", ";");
    return std::vector<pg::Type>(names.begin(), names.end());
  }();
  pg::HeapDecoder decoder({{8, 8, false, 0, kLittleEndian},
                           {8, 8, false, 1, kLittleEndian},
                           {8, 8, false, 2, kLittleEndian},
                           {4, 4, false, 3, kLittleEndian},
                           {4, 4},  // Dropped.
                           {2, 2, false, 4, kLittleEndian},
                           {1, 1, false, 5},
                           {16, 1, false, 6},
                           {-1, 4, false, 7},
                           {-1, 4, false, 8, kNumeric},
                           {-1, 4, true, 9, kNumeric}},
                          kTypes);
  std::vector<char> page(kPageBytes);
  input.copy(page.data(), page.size());
  if (!decoder.Add(page)) throw Error("the page is left to the server");
  const Batch batch = decoder.Take();
  for (const auto& column : batch.columns) {
    Require(column->length() == batch.rows && column->Validate().ok(), "each column has all rows");
    pg::Cells text;
    pg::ToText(*column, text);
  }
}

template <typename T>
std::string Little(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// `present` has a bit for each of the 11 attributes.
std::string Row(uint16_t present, const std::string& values) {
  return std::string(18, 0) + Little<uint16_t>(11) + Little<uint16_t>(1) + '\x20' +
         Little(present) + std::string(7, 0) + values;
}

std::string Page(const std::vector<std::string>& rows) {
  std::string page(kPageBytes, 0);
  size_t pointer = 24;
  size_t start = kPageBytes;
  for (const std::string& row : rows) {
    start = (start - row.size()) / 8 * 8;
    page.replace(start, row.size(), row);
    page.replace(pointer, 4, Little(static_cast<uint32_t>(start | 1 << 15 | row.size() << 17)));
    pointer += 4;
  }
  const std::vector<size_t> header = {4 /* all-visible */, pointer, start, kPageBytes,
                                      kPageBytes + 4};
  for (size_t i = 0; i < header.size(); ++i) {
    page.replace(10 + 2 * i, 2, Little(static_cast<uint16_t>(header[i])));
  }
  return page;
}

}  // namespace

Target HeapPage() {
  const std::string fixed = Little(1.5) + Little<int64_t>(3'600'000'000) + Little(INT64_MAX) +
                            Little<int32_t>(9500) + "gone" + Little<int16_t>(-2) + '\1' +
                            "0123456789abcdef";
  const std::string short_text = "\x07hi";
  const std::string long_text = Little<uint32_t>(8 * 4) + "long";
  const std::string short_numeric = "\x0f\x00\x81\x0c\x00\x88\x13"s;  // 12.50
  const std::string long_numeric = "\x0f\x02\x40\x40\x00\x07\x00"s;   // -7e256, to two places.
  const std::string nan = "\x07\x00\xc0"s;
  return {"heap_page",
          Parse,
          {Page({Row(0x7ff, fixed + short_text + short_numeric + long_numeric),
                 Row(0x700, long_text + nan + short_numeric), Row(0, "")})}};
}

}  // namespace caravan::fuzz
