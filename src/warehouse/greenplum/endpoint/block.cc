#include "warehouse/greenplum/endpoint/block.h"

#include <algorithm>
#include <new>

namespace caravan::greenplum {

Block& Block::operator=(Block&& other) noexcept {
  data_ = std::move(other.data_);
  size_ = std::exchange(other.size_, 0);
  capacity_ = std::exchange(other.capacity_, 0);
  return *this;
}

void Block::Reserve(size_t capacity) {
  if (capacity <= capacity_) return;
  char* const old = data_.release();
  auto* const grown = static_cast<char*>(std::realloc(old, capacity));
  data_.reset(grown != nullptr ? grown : old);
  if (grown == nullptr) throw std::bad_alloc();
  capacity_ = capacity;
}

void Block::Append(std::string_view bytes) {
  Reserve(size_ + bytes.size());
  std::ranges::copy(bytes, spare().begin());
  Extend(bytes.size());
}

Block Block::SplitOff(size_t size) {
  Block rest;
  rest.Append(rows().substr(size));
  size_ = size;
  return rest;
}

}  // namespace caravan::greenplum
