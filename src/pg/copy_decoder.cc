#include <fmt/format.h>

#include <bit>

#include "core/error.h"
#include "pg/big_endian.h"
#include "pg/codec.h"
#include "pg/copy_format.h"

namespace caravan::pg {
namespace {

/// The next tab, newline or backslash, eight bytes at a time. The text ends in a newline.
[[gnu::always_inline]] inline char* FindSpecial(char* at, const char* end) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (; end - at >= 8; at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, at, 8);
    const auto marks = [word](char c) {
      const uint64_t difference = word ^ (kOnes * c);
      return (difference - kOnes) & ~difference & (kOnes * 0x80);
    };
    const uint64_t found = marks('\t') | marks('\n') | marks('\\');
    if (found != 0) return at + std::countr_zero(found) / 8;
  }
  while (*at != '\t' && *at != '\n' && *at != '\\') ++at;
  return at;
}

char Unescape(char letter) {
  const size_t known = std::string_view("bfnrtv").find(letter);
  return known == std::string_view::npos ? letter : "\b\f\n\r\t\v"[known];
}

/// Reads a field, undoing its escapes in place, and leaves `at` on the tab or newline after it.
Cell TakeTextField(char*& at, const char* end) {
  char* const start = at;
  at = FindSpecial(at, end);
  char* out = at;
  while (*at == '\\') {
    if (end - at < 3) ThrowGarbled();
    const bool null = at == start && at[1] == 'N';
    *out++ = Unescape(at[1]);
    char* const plain = at + 2;
    at = FindSpecial(plain, end);
    if (null) return kNull;
    out = std::copy(plain, at, out);
  }
  return {start, out};
}

}  // namespace

CopyDecoder::CopyDecoder(std::vector<Type> types, CopyFormat format)
    : types_(std::move(types)), format_(format) {}

Batch CopyDecoder::Decode(std::span<char> rows) {
  const bool binary = format_ == CopyFormat::kBinary;
  Batch batch{.rows = binary ? SplitBinary({rows.data(), rows.size()}) : SplitText(rows)};
  for (size_t i = 0; i < types_.size(); ++i) {
    const auto cells = std::span(cells_).subspan(i * capacity_, batch.rows);
    if (binary) {
      batch.columns.push_back(types_[i].FromBinary(cells));
      continue;
    }
    Parsed parsed = types_[i].FromText(cells);
    if (!parsed.invalid.empty()) {
      const Invalid& first = parsed.invalid.front();
      throw Error(
          fmt::format("the server sent {}, which {}", Excerpt(cells[first.row]), first.reason));
    }
    batch.columns.push_back(std::move(parsed.array));
  }
  return batch;
}

Cell* CopyDecoder::RoomForRow(int64_t row) {
  if (row == capacity_) [[unlikely]] {
    // An odd count of cache lines keeps the columns out of each other's cache sets.
    const int64_t capacity = 2 * capacity_ + 4;
    std::vector<Cell> cells(capacity * types_.size());
    for (int64_t i = 0; i < std::ssize(types_); ++i) {
      std::copy_n(cells_.begin() + i * capacity_, capacity_, cells.begin() + i * capacity);
    }
    cells_ = std::move(cells);
    capacity_ = capacity;
  }
  return cells_.data() + row;
}

int64_t CopyDecoder::SplitBinary(std::string_view rows) {
  const char* at = rows.data();
  const char* const end = at + rows.size();
  const int64_t columns = std::ssize(types_);
  int64_t row = 0;
  for (; end - at >= 2 && Load<int16_t>(at) == columns; ++row) {
    at += 2;
    Cell* const cells = RoomForRow(row);
    const int64_t stride = capacity_;
    for (int64_t i = 0; i < columns; ++i) {
      if (end - at < 4) ThrowGarbled();
      const auto size = Load<int32_t>(at);
      at += 4;
      if (size > end - at) ThrowGarbled();
      cells[i * stride] = size < 0 ? kNull : Cell(at, size);
      at += std::max(size, 0);
    }
  }
  if (at != end) ThrowGarbled();
  return row;
}

int64_t CopyDecoder::SplitText(std::span<char> rows) {
  if (!rows.empty() && rows.back() != '\n') ThrowGarbled();
  char* at = rows.data();
  const char* const end = at + rows.size();
  const int64_t columns = std::ssize(types_);
  int64_t row = 0;
  for (; at != end; ++row) {
    Cell* const cells = RoomForRow(row);
    const int64_t stride = capacity_;
    for (int64_t i = 0; i < columns; ++i) {
      cells[i * stride] = TakeTextField(at, end);
      if (*at++ != (i + 1 < columns ? '\t' : '\n')) ThrowGarbled();
    }
  }
  return row;
}

}  // namespace caravan::pg
