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

/// A column of cells, and room for the bytes of those that are written here. All codecs work a
/// column at a time, between Cells and Arrow arrays. Reuse one with Clear().
class Cells {
 public:
  /// Adds a cell whose bytes live elsewhere.
  void Add(Cell cell) { cells_.push_back(cell); }

  /// Room for a cell of up to `most` bytes. Write it, then call Commit() with its end.
  char* Reserve(size_t most) {
    if (most >= static_cast<size_t>(limit_ - free_)) Grow(most);
    return free_;
  }
  void Commit(char* end) {
    cells_.emplace_back(free_, end - free_);
    free_ = end;
  }
  void AddCopy(std::string_view bytes) {
    Commit(std::copy(bytes.begin(), bytes.end(), Reserve(bytes.size())));
  }

  void Clear();

  [[nodiscard]] size_t size() const { return cells_.size(); }
  Cell operator[](size_t row) const { return cells_[row]; }
  [[nodiscard]] std::span<const Cell> span() const { return cells_; }

 private:
  void Grow(size_t most);

  std::vector<Cell> cells_;
  std::vector<std::unique_ptr<char[]>> blocks_;  // Cells never move, so blocks are only added.
  char* free_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace caravan::pg
