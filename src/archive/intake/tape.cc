#include "archive/intake/tape.h"

#include <simdjson.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <vector>

namespace caravan::archive::intake {
namespace {

using Kind = Member::Kind;

bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

std::string_view Unquoted(std::string_view token) { return {&token[1], token.size() - 2}; }

/// `one = other = value` would wait for the first store to land.
void SetBoth(std::string_view& one, std::string_view& other, std::string_view value) {
  one = value;
  other = value;
}

/// kNull unless the token is a number. Another character always follows it.
Kind KindOfNumber(std::string_view token) {
  const char* next = std::to_address(token.begin());
  const auto take_digits = [&next] {
    const char* const first = next;
    while (static_cast<unsigned char>(*next - '0') < 10) ++next;
    return next != first;
  };
  if (*next == '-') ++next;
  if (*next == '0') {
    ++next;
  } else if (!take_digits()) {
    return Kind::kNull;
  }
  if (next == std::to_address(token.end())) return Kind::kInteger;
  if (*next == '.') {
    ++next;
    if (!take_digits()) return Kind::kNull;
  }
  if (*next == 'e' || *next == 'E') {
    next += next[1] == '+' || next[1] == '-' ? 2 : 1;
    if (!take_digits()) return Kind::kNull;
  }
  return next == std::to_address(token.end()) ? Kind::kFraction : Kind::kNull;
}

bool HasValidEscapes(std::string_view text) {
  const auto is_hex = [](unsigned char c) { return std::isxdigit(c) != 0; };
  for (size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    const std::string_view code = text.substr(at + 2, 4);
    if (text[at + 1] == 'u' ? code.size() < 4 || !std::ranges::all_of(code, is_hex)
                            : std::strchr(R"("\/bfnrt)", text[at + 1]) == nullptr) {
      return false;
    }
  }
  return true;
}

}  // namespace

/// simdjson finds the tokens, and checks UTF-8 and that strings end. The grammar is followed here:
/// its eager parser refuses a long number and forgets how a value was written, and walking its lazy
/// one takes twice as long.
class Tape::Parser {
 public:
  bool Parse(std::string_view text) {
    if (text.size() + simdjson::SIMDJSON_PADDING > padded_.size()) Grow(text.size());
    const auto* const bytes = reinterpret_cast<const uint8_t*>(text.data());
    if (scanner_->stage1(bytes, text.size(), simdjson::stage1_mode::regular) != 0) return false;
    uint32_t* const first = scanner_->structural_indexes.get();
    const size_t tokens = scanner_->n_structural_indexes;
    if (text[first[0]] != '{' || text[first[tokens - 1]] != '}') return false;
    first[tokens] = first[0];  // No rule takes `{` after `}`, so none reads on past the end.
    // Each member has a key, a colon, and a brace or comma before it.
    if (members_.size() < tokens / 3) members_.resize(tokens / 3);
    end_ = members_.data();
    free_ = unescaped_.data();
    text_ = &text.front();
    has_escapes_ = text.find('\\') != std::string_view::npos;
    if (has_escapes_) {
      std::ranges::copy(text, padded_.begin());  // Unescaping reads past the end.
      text_ = padded_.data();
    }
    return ReadObject(first + 1, 1) == first + tokens;
  }

  [[nodiscard]] Members members() const { return {members_.data(), end_}; }

 private:
  /// The place of a token. Each function returns the one after what it read, or null.
  using Cursor = const uint32_t*;

  void Grow(size_t size) {
    size = std::max<size_t>(size + size / 4, 4096);
    padded_.resize(size + simdjson::SIMDJSON_PADDING);
    unescaped_.resize(padded_.size());
    const auto* const best = simdjson::get_active_implementation().operator->();
    if (best->create_dom_parser_implementation(size, kDeepest, scanner_) != 0)
      throw std::bad_alloc();
  }

  [[gnu::always_inline]] static std::string_view Token(const char* text, Cursor at) {
    const char* end = text + at[1];
    while (static_cast<unsigned char>(end[-1]) <= ' ' && IsSpace(end[-1])) --end;
    return {text + at[0], end};
  }

  Cursor ReadObject(Cursor at, int depth) {
    const char* const text = text_;
    if (text[*at] == '}') return at + 1;
    for (;; ++at) {
      if (text[at[0]] != '"' || text[at[1]] != ':') return nullptr;
      Member& member = *end_++;
      SetBoth(member.key, member.json_key, Unquoted(Token(text, at)));
      member.has_broken_key = has_escapes_ && !Unescape(member.key);
      if (member.has_broken_key && !HasValidEscapes(member.key)) return nullptr;
      at = ReadValue(text, at + 2, member, depth);
      if (at == nullptr) return nullptr;
      if (text[*at] != ',') return text[*at] == '}' ? at + 1 : nullptr;
    }
  }

  Cursor CheckArray(Cursor at, int depth) {
    const char* const text = text_;
    if (text[*at] == ']') return at + 1;
    for (Member* const end = end_;; ++at) {
      Member element;
      at = ReadValue(text, at, element, depth);
      end_ = end;
      if (at == nullptr) return nullptr;
      if (text[*at] != ',') return text[*at] == ']' ? at + 1 : nullptr;
    }
  }

  [[gnu::always_inline]] Cursor ReadValue(const char* text, Cursor at, Member& member, int depth) {
    const char first = text[*at];
    member.size = 1;
    if (first == '"') {
      const std::string_view token = Token(text, at);
      member.json = token;
      member.text = Unquoted(token);
      member.kind = !has_escapes_ || Unescape(member.text) ? Kind::kString : Kind::kBrokenString;
      return member.kind == Kind::kString || HasValidEscapes(member.text) ? at + 1 : nullptr;
    }
    if (first == '{' || first == '[') {
      if (depth == kDeepest) return nullptr;
      const Member* const inner = end_;
      const Cursor after =
          first == '{' ? ReadObject(at + 1, depth + 1) : CheckArray(at + 1, depth + 1);
      if (after == nullptr) return nullptr;
      member.kind = first == '{' ? Kind::kObject : Kind::kArray;
      member.size += static_cast<uint32_t>(end_ - inner);
      SetBoth(member.text, member.json, {text + *at, text + after[-1] + 1});
      return after;
    }
    if (first == '}') return nullptr;
    const std::string_view token = Token(text, at);
    SetBoth(member.text, member.json, token);
    if (first <= '9') {
      member.kind = KindOfNumber(token);
      return member.is_number() ? at + 1 : nullptr;
    }
    member.kind = first == 'n' ? Kind::kNull : Kind::kBool;
    return token == "true" || token == "false" || token == "null" ? at + 1 : nullptr;
  }

  /// Leaves `text` as it is if that fails.
  bool Unescape(std::string_view& text) {
    if (text.find('\\') == std::string_view::npos) return true;
    const auto* const start = reinterpret_cast<const uint8_t*>(&text.front());
    uint8_t* const end = scanner_->parse_string(start, free_, /*allow_replacement=*/false);
    if (end == nullptr) return false;
    text = {reinterpret_cast<const char*>(free_), static_cast<size_t>(end - free_)};
    free_ = end;
    return true;
  }

  std::unique_ptr<simdjson::internal::dom_parser_implementation> scanner_;
  const char* text_ = nullptr;
  std::vector<char> padded_;
  std::vector<uint8_t> unescaped_;
  uint8_t* free_ = nullptr;
  bool has_escapes_ = false;
  std::vector<Member> members_;
  Member* end_ = nullptr;
};

bool IsUtf8(std::string_view bytes) { return simdjson::validate_utf8(bytes); }

Tape::Tape() : parser_(std::make_unique<Parser>()) {}
Tape::~Tape() = default;

bool Tape::Parse(std::string_view text) { return parser_->Parse(text); }
Members Tape::members() const { return parser_->members(); }

}  // namespace caravan::archive::intake
