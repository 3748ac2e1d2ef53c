#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace caravan::greenplum {

/// Bytes that came from one segment. Move-only. Unlike a string, it lets a socket read straight
/// into its spare room, and grows to a huge row without copying it.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept { *this = std::move(other); }
  Block& operator=(Block&& other) noexcept;

  [[nodiscard]] std::string_view rows() const { return {data_.get(), size_}; }
  [[nodiscard]] std::span<char> mutable_rows() { return {data_.get(), size_}; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t capacity() const { return capacity_; }

  void Reserve(size_t capacity);
  /// The room past the rows. Extend() takes in as much of it as has been filled.
  [[nodiscard]] std::span<char> spare() { return {data_.get() + size_, capacity_ - size_}; }
  void Extend(size_t filled) { size_ += filled; }
  void Append(std::string_view bytes);
  /// Keeps the first `size` bytes, and returns the rest.
  [[nodiscard]] Block SplitOff(size_t size);

 private:
  struct Free {
    void operator()(char* data) const noexcept { std::free(data); }
  };
  std::unique_ptr<char, Free> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace caravan::greenplum
