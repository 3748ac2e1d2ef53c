#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace caravan::pg {

/// One value in its text or binary form. NULL has no data at all; the empty string has.
using Cell = std::string_view;
inline constexpr Cell kNull;
inline bool IsNull(Cell cell) { return cell.data() == nullptr; }

/// Copies `bytes` to `out` and returns their end. Most cells are so short that a call to memcpy
/// would cost more than the copy.
inline char* Append(std::string_view bytes, char* out) {
  const size_t size = bytes.size();
  const auto copy_both_ends = [&](size_t width) {
    std::memcpy(out, bytes.data(), width);
    std::memcpy(out + size - width, bytes.data() + size - width, width);
  };
  if (size > 32) {
    std::memcpy(out, bytes.data(), size);
  } else if (size >= 16) {
    copy_both_ends(16);
  } else if (size >= 8) {
    copy_both_ends(8);
  } else if (size >= 4) {
    copy_both_ends(4);
  } else if (size > 0) {
    copy_both_ends(1);
    out[size / 2] = bytes[size / 2];
  }
  return out + size;
}

/// A column of cells, and room for the bytes of those that are written here. All codecs work a
/// column at a time, between Cells and Arrow arrays. Reuse one with Clear().
class Cells {
 public:
  /// Adds a cell whose bytes live elsewhere.
  void Add(Cell cell) { cells_.push_back(cell); }
  /// Adds `count` NULLs, to be overwritten before anything else is added.
  std::span<Cell> Extend(size_t count) {
    cells_.resize(cells_.size() + count);
    return std::span(cells_).last(count);
  }

  /// Room for a cell of up to `most` bytes. Write it, then call Commit() with its end.
  char* Reserve(size_t most) {
    if (most >= static_cast<size_t>(limit_ - free_)) Grow(most);
    return free_;
  }
  void Commit(char* end) {
    cells_.emplace_back(free_, end - free_);
    free_ = end;
  }
  void AddCopy(std::string_view bytes) { Commit(Append(bytes, Reserve(bytes.size()))); }
  /// Room for the bytes of several cells at once.
  char* Allocate(size_t size) {
    char* const room = Reserve(size);
    free_ += size;
    return room;
  }

  /// Replaces a cell by one whose bytes live elsewhere.
  void Set(size_t row, Cell cell) { cells_[row] = cell; }

  void Clear();

  [[nodiscard]] size_t size() const { return cells_.size(); }
  Cell operator[](size_t row) const { return cells_[row]; }
  [[nodiscard]] std::span<const Cell> span() const { return cells_; }

 private:
  struct Free {
    size_t size;
    void operator()(char* block) const noexcept;
  };

  void Grow(size_t most);

  std::vector<Cell> cells_;
  std::vector<std::unique_ptr<char, Free>> blocks_;  // Cells never move, so blocks are only added.
  char* free_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace caravan::pg
