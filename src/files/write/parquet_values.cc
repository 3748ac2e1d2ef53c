#include "files/write/parquet_values.h"

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/endian.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <tuple>
#include <utility>

#include "files/write/parquet_bits.h"

namespace caravan::files {
namespace {

template <typename T>
std::string_view AsBytes(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

/// Adds `value(row)` for each row that is not null.
template <typename T, typename Value>
void Gather(const arrow::ArrayData& array, const Value& value, std::vector<T>& out) {
  const size_t start = out.size();
  const int64_t rows = array.length;
  out.resize(start + rows);
  T* next = out.data() + start;
  if (array.GetNullCount() == 0) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) next[row] = value(row);
    return;
  }
  const uint8_t* const valid = array.buffers[0]->data();
  const int64_t offset = array.offset;
  for (int64_t row = 0; row < rows; ++row) {
    *next = value(row);
    next += arrow::bit_util::GetBit(valid, offset + row);
  }
  out.resize(next - out.data());
}

/// From values of `kWidth` bytes that start with a `From`.
template <typename From, size_t kWidth = sizeof(From), typename T>
void GatherFixed(const arrow::ArrayData& array, std::vector<T>& out) {
  const uint8_t* const first = array.buffers[1]->data() + array.offset * kWidth;
  const auto value = [first](int64_t row) {
    From from{};
    std::memcpy(&from, first + row * kWidth, sizeof from);
    return static_cast<T>(from);
  };
  Gather(array, value, out);
}

}  // namespace

template <typename T>
void Numbers<T>::Add(const arrow::ArrayData& array) {
  switch (array.type->id()) {
    case arrow::Type::INT16:
      return GatherFixed<int16_t>(array, page_);
    case arrow::Type::DECIMAL128:
      return GatherFixed<T, 16>(array, page_);
    default:
      return GatherFixed<T>(array, page_);
  }
}

template <typename T>
void Numbers<T>::Encode(std::string& out) {
  Widen(page_);
  if constexpr (std::is_integral_v<T>) {
    AppendDeltas(page_, out);
  } else {
    out += AsBytes(page_.data(), page_.size());
  }
}

template <typename T>
size_t Numbers<T>::EncodedBits() const {
  if constexpr (std::is_integral_v<T>) {
    const auto sample = std::span(page_).first(std::min<size_t>(page_.size(), 1024));
    std::string encoded;
    AppendDeltas(sample, encoded);
    return encoded.size() * 8 / sample.size();
  }
  return SIZE_MAX;
}

template <typename T>
void Numbers<T>::Index(std::span<uint32_t> indices) {
  const T* value = page_.data();
  for (uint32_t& index : indices) {
    index = dictionary_.Number(std::bit_cast<Key>(*value++), std::identity());
  }
}

template <typename T>
std::string Numbers<T>::DictionaryPage() const {
  return std::string(AsBytes(dictionary_.keys().data(), distinct()));
}

template <typename T>
void Numbers<T>::Widen(std::span<const T> values) {
  T min = min_;
  T max = max_;
#pragma GCC unroll 4
  for (const T value : values) {
    min = std::min(min, value);
    max = std::max(max, value);
    if constexpr (std::is_floating_point_v<T>) has_nan_ |= std::isnan(value);
  }
  min_ = min;
  max_ = max;
}

template <typename T>
std::optional<Bounds> Numbers<T>::FindBounds() {
  for (const Key key : dictionary_.keys()) Widen(std::array{std::bit_cast<T>(key)});
  // Readers disagree on where NaN sorts, so with bounds some would skip it wrongly.
  if (has_nan_ || min_ > max_) return std::nullopt;
  // The format wants a bound of zero to cover both of its signs.
  const T min = min_ == 0 ? -T{0} : min_;
  const T max = max_ == 0 ? T{0} : max_;
  return Bounds{std::string(AsBytes(&min, 1)), std::string(AsBytes(&max, 1))};
}

template class Numbers<int32_t>;
template class Numbers<int64_t>;
template class Numbers<float>;
template class Numbers<double>;

inline Strings::Key Strings::Key::Of(std::string_view text) {
  static constexpr auto kMasks = [] {
    std::array<Head, sizeof(Head) + 1> masks{};
    for (size_t size = 0; size < masks.size(); ++size) {
      for (size_t i = 0; i < size; ++i) masks[size][i / 8] |= uint64_t{0xFF} << (i % 8 * 8);
    }
    return masks;
  }();
  const Head& mask = kMasks[std::min(text.size(), sizeof(Head))];
  const auto word = [&](size_t i) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, std::to_address(text.begin()) + i * sizeof bytes, sizeof bytes);
    return bytes & mask[i];
  };
  return {{word(0), word(1), word(2)}, text};
}

inline uint64_t Strings::Key::hash() const {
  if (text.size() > sizeof(Head)) return std::hash<std::string_view>()(text);
  const uint64_t mixed = (head[0] ^ std::rotl(head[1], 21) ^ std::rotl(head[2], 43)) * kGoldenRatio;
  return (mixed ^ (mixed >> 32)) * kGoldenRatio;
}

inline bool Strings::Key::operator==(const Key& other) const {
  const uint64_t differences = (head[0] ^ other.head[0]) | (head[1] ^ other.head[1]) |
                               (head[2] ^ other.head[2]) | (text.size() ^ other.text.size());
  return differences == 0 && (text.size() <= sizeof(Head) || text == other.text);
}

void Strings::Add(const arrow::ArrayData& array) {
  const auto* const offsets = array.GetValues<int32_t>(1);
  const auto* const bytes = array.GetValues<char>(2, 0);
  const auto length = [offsets](int64_t row) { return offsets[row + 1] - offsets[row]; };
  const size_t first = lengths_.size();
  Gather(array, length, lengths_);

  bytes_.resize(bytes_.size() - sizeof(Key::Head));
  const int32_t span = offsets[array.length] - offsets[0];
  bytes_.reserve(bytes_.size() + span + sizeof(Key::Head));
  // A null may have bytes too, though it seldom does.
  if (array.GetNullCount() == 0 ||
      std::reduce(lengths_.begin() + static_cast<ptrdiff_t>(first), lengths_.end()) == span) {
    bytes_.append(bytes + offsets[0], span);
  } else {
    for (int64_t row = 0; row < array.length; ++row) {
      if (array.IsValid(row)) bytes_.append(bytes + offsets[row], length(row));
    }
  }
  bytes_.append(sizeof(Key::Head), '\0');
}

void Strings::ClearPage() {
  lengths_.clear();
  bytes_.resize(sizeof(Key::Head));
}

void Strings::Encode(std::string& out) {
  AppendDeltas(lengths_, out);
  out.append(bytes_.data(), bytes_.size() - sizeof(Key::Head));
  if (lengths_.empty()) return;

  // The first eight bytes settle nearly every comparison.
  const auto rank = [](std::string_view text) {
    return arrow::bit_util::ToBigEndian(Key::Of(text).head[0]);
  };
  const char* next = bytes_.data();
  std::string_view min(next, lengths_[0]);
  std::string_view max = min;
  uint64_t min_rank = rank(min);
  uint64_t max_rank = min_rank;
  for (const int32_t length : lengths_) {
    const std::string_view text(std::exchange(next, next + length), length);
    const uint64_t text_rank = rank(text);
    if (text_rank <= min_rank && text < min) std::tie(min, min_rank) = std::tie(text, text_rank);
    if (text_rank >= max_rank && text > max) std::tie(max, max_rank) = std::tie(text, text_rank);
  }
  Widen(min, max);
}

void Strings::Index(std::span<uint32_t> indices) {
  const auto keep = [this](const Key& key) {
    kept_bytes_ += key.text.size() + sizeof(std::string);
    return Key{key.head, kept_.emplace_front(key.text)};
  };
  const char* next = bytes_.data();
  const int32_t* length = lengths_.data();
  for (uint32_t& index : indices) {
    index = dictionary_.Number(Key::Of({next, static_cast<size_t>(*length)}), keep);
    next += *length++;
  }
}

std::string Strings::DictionaryPage() const {
  std::string page;
  for (const Key& key : dictionary_.keys()) {
    const auto length = static_cast<uint32_t>(key.text.size());
    page.append(AsBytes(&length, 1)).append(key.text);
  }
  return page;
}

void Strings::ClearDictionary() {
  dictionary_ = {};
  kept_.clear();
  kept_bytes_ = 0;
}

void Strings::Widen(std::string_view min, std::string_view max) {
  // One byte more than is of use, to know that it was too long.
  min = min.substr(0, kLongestBound + 1);
  max = max.substr(0, kLongestBound + 1);
  if (!bounds_) bounds_ = Bounds{std::string(min), std::string(max)};
  if (min < bounds_->min) bounds_->min = min;
  if (max > bounds_->max) bounds_->max = max;
}

std::optional<Bounds> Strings::FindBounds() {
  for (const Key& key : dictionary_.keys()) Widen(key.text, key.text);
  if (bounds_ && std::max(bounds_->min.size(), bounds_->max.size()) > kLongestBound) return {};
  return bounds_;
}

}  // namespace caravan::files
