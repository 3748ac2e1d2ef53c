#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace caravan::archive::intake {

/// One member of a JSON object. The members of an object value follow it directly.
struct Member {
  enum class Kind : std::uint8_t {
    kNull,
    kBool,
    kInteger,   // Of any size.
    kFraction,  // A number with a point or an exponent.
    kString,
    kBrokenString,  // It has half a surrogate pair, which no UTF-8 can spell.
    kArray,
    kObject,
  };

  std::string_view key;       // Without escapes, unless it `has_broken_key`.
  std::string_view json_key;  // As written, between its quotes.
  std::string_view json;      // The value as written.
  std::string_view text;      // The same, but a string is without its quotes and escapes.
  uint32_t size = 1;          // This member, and all that lie within it.
  Kind kind = Kind::kNull;
  bool has_broken_key = false;

  [[nodiscard]] bool is_number() const { return kind == Kind::kInteger || kind == Kind::kFraction; }
  [[nodiscard]] std::span<const Member> within() const { return {this + 1, size - 1}; }
};

/// Members in the order of the text. Step by Member::size to stay in one object.
using Members = std::span<const Member>;

/// Checks a whole JSON object and lists its members, repeats included. Numbers stay digits. For
/// one thread.
class Tape {
 public:
  static constexpr int kDeepest = 256;

  Tape();
  ~Tape();

  /// False unless `text` is one valid JSON object in UTF-8, no deeper than kDeepest.
  bool Parse(std::string_view text);
  /// Valid until the next Parse(), and while its text is.
  [[nodiscard]] Members members() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

bool IsUtf8(std::string_view bytes);

/// The first member at `path` for which `accept` holds, or null. A dot in the path steps into an
/// object, or is part of a key.
const Member* Find(Members members, std::string_view path, const auto& accept) {
  for (size_t i = 0; i < members.size(); i += members[i].size) {
    const Member& member = members[i];
    const size_t length = member.key.size();
    if (length == path.size()) {
      if (member.key == path && accept(member)) return &member;
    } else if (member.size > 1 && length < path.size() && path[length] == '.' &&
               path.starts_with(member.key)) {
      if (const Member* found = Find(member.within(), path.substr(length + 1), accept))
        return found;
    }
  }
  return nullptr;
}

}  // namespace caravan::archive::intake
