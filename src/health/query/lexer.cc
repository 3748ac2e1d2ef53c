#include "health/query/lexer.h"

#include <algorithm>
#include <array>

#include "core/names.h"

namespace caravan::health::query {
namespace {

using enum Token::Kind;

enum Class : std::uint8_t { kBlank = 1, kDigit = 2, kLetter = 4, kDollar = 8, kSign = 16 };

constexpr auto kClasses = [] {
  std::array<std::uint8_t, 256> classes{};
  for (int c = 0; c < 256; ++c) {
    if (c >= 0x80 || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      classes[c] = kLetter;
    }
    if (c >= '0' && c <= '9') classes[c] = kDigit;
  }
  for (const char c : std::string_view(" \t\n\r\f\v")) classes[c] = kBlank;
  for (const char c : std::string_view("+-*/<>=~!@#%^&|`?")) classes[c] = kSign;
  classes['$'] = kDollar;
  return classes;
}();

bool Has(char c, int classes) { return (kClasses[static_cast<unsigned char>(c)] & classes) != 0; }

const char* Past(const char* at, const char* end, int classes) {
  while (at < end && Has(*at, classes)) ++at;
  return at;
}

bool EndsLine(char c) { return c == '\n' || c == '\r'; }

}  // namespace

bool Lexer::Next(Token& token) {
  while ((at_ = Past(at_, end_, kBlank)) < end_) {
    const char* const start = at_;
    if (!AtComment()) {
      token.kind = Read();
    } else if (SkipComment()) {
      continue;
    } else {
      token.kind = kUnclosed;
    }
    token.text = {start, at_};
    return true;
  }
  return false;
}

bool Lexer::AtComment() const {
  return (*at_ == '-' && Peek(1) == '-') || (*at_ == '/' && Peek(1) == '*');
}

bool Lexer::SkipComment() {
  if (*at_ == '-') {
    at_ = std::find_if(at_, end_, EndsLine);
    return true;
  }
  for (int depth = 0; at_ < end_;) {
    const int change = *at_ == '/' && Peek(1) == '*' ? 1 : (*at_ == '*' && Peek(1) == '/' ? -1 : 0);
    at_ += change == 0 ? 1 : 2;
    depth += change;
    if (depth == 0) return true;
  }
  return false;
}

bool Lexer::SkipQuoted(bool backslashes) {
  const char quote = *at_++;
  while (at_ < end_) {
    const char c = *at_++;
    if (c == quote && Peek(0) != quote) return true;
    if ((c == quote || (backslashes && c == '\\')) && at_ < end_) ++at_;
  }
  return false;
}

bool Lexer::SkipString(bool backslashes) {
  // A string goes on, under the same rules, where the next line starts with a quote.
  while (SkipQuoted(backslashes)) {
    const char* const closed = at_;
    while ((at_ = Past(at_, end_, kBlank)) < end_ && *at_ == '-' && AtComment()) SkipComment();
    if (Peek(0) == '\'' && std::any_of(closed, at_, EndsLine)) continue;
    at_ = closed;
    return true;
  }
  return false;
}

Token::Kind Lexer::Read() {
  const char c = *at_;
  if (Has(c, kLetter)) return ReadWord();
  if (c == '\'') return SkipString(backslashes_) ? kString : kUnclosed;
  if (c == '"') return SkipQuoted(false) ? kQuotedName : kUnclosed;
  if (c == '$') return ReadDollar();
  if (Has(c, kDigit) || (c == '.' && Has(Peek(1), kDigit))) {
    SkipNumber();
    return kNumber;
  }
  if (Has(c, kSign)) {
    SkipOperator();
    return kOperator;
  }
  at_ += c == ':' && Peek(1) == ':' ? 2 : 1;
  return kPunctuation;
}

Token::Kind Lexer::ReadWord() {
  const char prefix = Lower(*at_);
  if (Peek(1) == '\'' && std::string_view("ebxn").find(prefix) != std::string_view::npos) {
    ++at_;
    return SkipString(prefix == 'e' || backslashes_) ? kString : kUnclosed;
  }
  if (prefix == 'u' && Peek(1) == '&' && (Peek(2) == '\'' || Peek(2) == '"')) {
    at_ += 2;
    return Read();
  }
  at_ = Past(at_, end_, kLetter | kDigit | kDollar);
  return kWord;
}

Token::Kind Lexer::ReadDollar() {
  const char* const start = at_++;
  if (Has(Peek(0), kDigit)) {
    at_ = Past(at_, end_, kDigit);
    return kParameter;
  }
  const char* const tag_end = Past(at_, end_, kLetter | kDigit);
  if (tag_end == end_ || *tag_end != '$') return kPunctuation;
  const std::string_view tag(start, tag_end + 1);
  const std::string_view rest(tag.end(), end_);
  const size_t close = rest.find(tag);
  at_ = close == std::string_view::npos ? end_ : rest.begin() + close + tag.size();
  return close == std::string_view::npos ? kUnclosed : kString;
}

void Lexer::SkipNumber() {
  const bool is_hex = *at_ == '0' && Lower(Peek(1)) == 'x';
  const std::string_view digits = is_hex ? "_xabcdef" : "_.";
  if (*at_ == '0' && (Lower(Peek(1)) == 'o' || Lower(Peek(1)) == 'b')) at_ += 2;
  while (at_ < end_ && (Has(*at_, kDigit) || digits.find(Lower(*at_)) != std::string_view::npos)) {
    ++at_;
  }
  const size_t exponent = Peek(1) == '+' || Peek(1) == '-' ? 2 : 1;
  if (Lower(Peek(0)) == 'e' && Has(Peek(exponent), kDigit))
    at_ = Past(at_ + exponent, end_, kDigit);
}

void Lexer::SkipOperator() {
  constexpr size_t kLongest = kMaxNameBytes;
  const char* const start = at_++;
  while (at_ < end_ && Has(*at_, kSign) && !AtComment() && at_ < start + kLongest) ++at_;
  // `=-1` is two tokens, unless the operator has a sign that SQL's own lack.
  if (std::string_view(start, at_).find_first_of("~!@#%^&|`?") != std::string_view::npos) return;
  while (at_ - start > 1 && (at_[-1] == '+' || at_[-1] == '-')) --at_;
}

std::vector<Token> Tokenize(std::string_view sql) {
  std::vector<Token> tokens;
  Lexer lexer(sql);
  for (Token token; lexer.Next(token);) tokens.push_back(token);
  return tokens;
}

std::string NameOf(const Token& token) {
  if (token.kind != kQuotedName) return ToLower(token.text);
  std::string name;
  for (size_t at = 1; at + 1 < token.text.size(); at += token.text[at] == '"' ? 2 : 1) {
    name += token.text[at];
  }
  return name;
}

}  // namespace caravan::health::query
