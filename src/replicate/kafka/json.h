#pragma once

#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::replicate {

/// A value in a parsed message. Numbers keep their digits. It is also the range of its members or
/// elements, which follow it in memory, so it is only ever passed by reference.
struct Json {
  enum class Kind : std::uint8_t { kMissing, kNull, kBool, kNumber, kString, kArray, kObject };

  struct Iterator {
    const Json* at;

    const Json& operator*() const { return *at; }
    Iterator& operator++() {
      at += at->nodes;
      return *this;
    }
    bool operator==(const Iterator&) const = default;
  };

  Kind kind = Kind::kMissing;
  uint32_t nodes = 1;     // With all that it holds.
  uint32_t size = 0;      // Its own members or elements.
  std::string_view name;  // As a member.
  std::string_view text;  // Of a scalar other than null.

  [[nodiscard]] Iterator begin() const { return {this + 1}; }
  [[nodiscard]] Iterator end() const { return {this + nodes}; }
  /// Of Kind::kMissing if there is no such member.
  const Json& operator[](std::string_view member) const;

  [[nodiscard]] bool exists() const { return kind != Kind::kMissing; }
  [[nodiscard]] bool has_value() const { return kind > Kind::kNull; }
  [[nodiscard]] bool is_string() const { return kind == Kind::kString; }
  [[nodiscard]] bool is_object() const { return kind == Kind::kObject; }
  [[nodiscard]] bool is_scalar() const { return has_value() && kind < Kind::kArray; }

  /// With no spaces.
  [[nodiscard]] std::string Write() const;
};

inline constexpr Json kNoJson;

/// nullopt unless all of `text` is one that fits.
template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text, int base = 10) {
  Integer number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

class JsonParser {
 public:
  JsonParser();
  ~JsonParser();

  /// Good until the next call. Null unless the text is one JSON value, nested at most 200 deep.
  const Json* Parse(std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caravan::replicate
