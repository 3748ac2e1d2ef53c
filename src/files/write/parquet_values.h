#pragma once

#include <arrow/stl_allocator.h>
#include <arrow/type_fwd.h>
#include <parquet/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "files/write/parquet_dictionary.h"

// The values of a flat column chunk: those of the open page, the dictionary, and the bounds.
// Numbers and Strings have the same members; the first describes them.

namespace caravan::files {

/// Longer minima and maxima are left out, or they would swell the footer.
inline constexpr size_t kLongestBound = 256;

/// In the PLAIN encoding.
struct Bounds {
  std::string min;
  std::string max;
};

/// `T` is the physical type: int32_t, int64_t, float or double.
template <typename T>
class Numbers {
 public:
  static constexpr auto kEncoding =
      std::is_integral_v<T> ? parquet::Encoding::DELTA_BINARY_PACKED : parquet::Encoding::PLAIN;

  /// Adds to the page those that are not null. Integers of another width must fit.
  void Add(const arrow::ArrayData& array);
  [[nodiscard]] size_t size() const { return page_.size(); }
  [[nodiscard]] size_t page_bytes() const { return page_.size() * sizeof(T); }
  void ClearPage() { page_.clear(); }

  /// Adds the page to `out` in kEncoding.
  void Encode(std::string& out);
  /// The whole bits that this takes for each value; SIZE_MAX where it saves nothing.
  [[nodiscard]] size_t EncodedBits() const;

  /// Looks up the page's first values, as many as `indices` holds, and adds the new ones.
  void Index(std::span<uint32_t> indices);
  [[nodiscard]] size_t distinct() const { return dictionary_.keys().size(); }
  [[nodiscard]] size_t dictionary_bytes() const { return dictionary_.held(); }
  [[nodiscard]] std::string DictionaryPage() const;
  void ClearDictionary() { dictionary_ = {}; }

  /// Of all that was encoded or is in the dictionary; nullopt if there are none to trust.
  std::optional<Bounds> FindBounds();

 private:
  /// Floats are told apart by their bits, so that -0 and each NaN come back as they were.
  struct Key {
    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits;
    [[nodiscard]] uint64_t hash() const { return bits * kGoldenRatio; }
    bool operator==(const Key&) const = default;
  };

  void Widen(std::span<const T> values);

  std::vector<T> page_;
  Dictionary<Key> dictionary_;
  static constexpr T kHighest = std::numeric_limits<T>::has_infinity
                                    ? std::numeric_limits<T>::infinity()
                                    : std::numeric_limits<T>::max();
  T min_ = kHighest;
  T max_ = std::min(std::numeric_limits<T>::lowest(), -kHighest);
  bool has_nan_ = false;
};

class Strings {
 public:
  static constexpr auto kEncoding = parquet::Encoding::DELTA_LENGTH_BYTE_ARRAY;

  void Add(const arrow::ArrayData& array);
  [[nodiscard]] size_t size() const { return lengths_.size(); }
  [[nodiscard]] size_t page_bytes() const { return bytes_.size() + size() * sizeof(int32_t); }
  void ClearPage();

  void Encode(std::string& out);
  [[nodiscard]] static size_t EncodedBits() { return SIZE_MAX; }

  void Index(std::span<uint32_t> indices);
  [[nodiscard]] size_t distinct() const { return dictionary_.keys().size(); }
  [[nodiscard]] size_t dictionary_bytes() const { return dictionary_.held() + kept_bytes_; }
  [[nodiscard]] std::string DictionaryPage() const;
  void ClearDictionary();

  std::optional<Bounds> FindBounds();

 private:
  /// Most repeated strings are short, and are hashed and compared as three words without a branch.
  struct Key {
    using Head = std::array<uint64_t, 3>;
    Head head;  // The first bytes, then zeros.
    std::string_view text;

    /// `text` must be followed by sizeof(Head) bytes that may be read.
    static Key Of(std::string_view text);
    [[nodiscard]] uint64_t hash() const;
    bool operator==(const Key& other) const;
  };

  /// From Arrow's pool, which reuses the memory of a huge value.
  using Bytes = std::basic_string<char, std::char_traits<char>, arrow::stl::allocator<char>>;

  void Widen(std::string_view min, std::string_view max);

  std::vector<int32_t> lengths_;
  Bytes bytes_ = Bytes(sizeof(Key::Head), '\0');  // Always ends in that much padding.
  Dictionary<Key> dictionary_;
  std::forward_list<std::string> kept_;  // The dictionary's texts.
  size_t kept_bytes_ = 0;
  std::optional<Bounds> bounds_;
};

}  // namespace caravan::files
