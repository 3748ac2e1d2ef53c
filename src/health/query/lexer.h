#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::health::query {

struct Token {
  enum class Kind : std::uint8_t {
    kWord,  // A keyword, or a name without quotes.
    kQuotedName,
    kString,  // In any of its spellings, with its prefix and its continuations.
    kNumber,
    kParameter,
    kOperator,
    kPunctuation,
    kUnclosed,  // A quote or a comment that never ends, with all that follows.
  };

  Kind kind = Kind::kPunctuation;
  std::string_view text;

  /// Whether it is that word in any case, or that sign. Give words in lower case.
  [[nodiscard]] bool Is(std::string_view spelling) const;
  [[nodiscard]] bool IsAnyOf(std::initializer_list<std::string_view> spellings) const;
  [[nodiscard]] bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuotedName; }
};

/// Finds where PostgreSQL's tokens start and end, in any text at all. It passes over comments, and
/// knows no grammar.
class Lexer {
 public:
  /// `backslashes` escape in every string, as where standard_conforming_strings is off.
  explicit Lexer(std::string_view sql, bool backslashes = false)
      : at_(sql.begin()), end_(sql.end()), backslashes_(backslashes) {}

  /// False at the end.
  bool Next(Token& token);

 private:
  [[nodiscard]] char Peek(size_t ahead) const {
    return ahead < static_cast<size_t>(end_ - at_) ? at_[ahead] : '\0';
  }
  [[nodiscard]] bool AtComment() const;
  // Each moves past what starts here. False if that is never closed.
  bool SkipComment();
  bool SkipQuoted(bool backslashes);
  bool SkipString(bool backslashes);
  Token::Kind Read();
  Token::Kind ReadWord();
  Token::Kind ReadDollar();
  void SkipNumber();
  void SkipOperator();

  const char* at_;
  const char* end_;
  bool backslashes_;
};

std::vector<Token> Tokenize(std::string_view sql);

inline char Lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 'a' - 'A') : c; }

inline bool Token::Is(std::string_view spelling) const {
  if (text.size() != spelling.size()) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (Lower(text[i]) != spelling[i]) return false;
  }
  return true;
}

inline bool Token::IsAnyOf(std::initializer_list<std::string_view> spellings) const {
  for (const std::string_view spelling : spellings) {
    if (Is(spelling)) return true;
  }
  return false;
}

/// The name that a word or a quoted name stands for.
std::string NameOf(const Token& token);

}  // namespace caravan::health::query
