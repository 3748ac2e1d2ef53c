#include <emmintrin.h>
#include <fmt/format.h>

#include <array>
#include <bit>

#include "core/error.h"
#include "pg/big_endian.h"
#include "pg/codec.h"
#include "pg/copy_format.h"

namespace caravan::pg {
namespace {

/// Finds the tabs, newlines and backslashes of some text, 64 bytes at a time.
class Specials {
 public:
  explicit Specials(std::span<char> text)
      : block_(text.data()), end_(block_ + text.size()), marks_(Mark()) {}

  char* Next() {
    while (marks_ == 0) {
      if (end_ - block_ <= kBlock) ThrowGarbled();
      block_ += kBlock;
      marks_ = Mark();
    }
    char* const found = block_ + std::countr_zero(marks_);
    marks_ &= marks_ - 1;
    return found;
  }

 private:
  static constexpr ptrdiff_t kBlock = 64;

  [[nodiscard]] uint64_t Mark() const {
    if (end_ - block_ >= kBlock) return Mark(block_);
    std::array<char, kBlock> last{};
    std::copy(block_, end_, last.begin());
    return Mark(last.data());
  }

  static uint64_t Mark(const char* block) {
    uint64_t marks = 0;
    for (int at = 0; at < kBlock; at += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + at));
      const auto is = [bytes](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
      marks |= static_cast<uint64_t>(_mm_movemask_epi8(is('\t') | is('\n') | is('\\'))) << at;
    }
    return marks;
  }

  char* block_;
  char* end_;
  uint64_t marks_;
};

char Unescape(char letter) {
  const size_t known = std::string_view("bfnrtv").find(letter);
  return known == std::string_view::npos ? letter : "\b\f\n\r\t\v"[known];
}

/// Reads a field, undoing its escapes in place, and leaves `at` on the tab or newline after it.
Cell TakeTextField(char*& at, Specials& specials) {
  char* const start = at;
  at = specials.Next();
  char* out = at;
  while (*at == '\\') [[unlikely]] {
    const char letter = at[1];
    const bool null = at == start && letter == 'N';
    char* const plain = at + 2;
    at = specials.Next();
    if (at < plain) at = specials.Next();  // The escaped character was special itself.
    if (null) return kNull;
    *out++ = Unescape(letter);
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
  Specials specials(rows);
  char* at = rows.data();
  const char* const end = at + rows.size();
  const int64_t columns = std::ssize(types_);
  int64_t row = 0;
  for (; at != end; ++row) {
    Cell* const cells = RoomForRow(row);
    const int64_t stride = capacity_;
    for (int64_t i = 0; i < columns; ++i) {
      cells[i * stride] = TakeTextField(at, specials);
      if (*at++ != (i + 1 < columns ? '\t' : '\n')) ThrowGarbled();
    }
  }
  return row;
}

}  // namespace caravan::pg
