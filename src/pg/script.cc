#include "pg/script.h"

#include <algorithm>
#include <cctype>

#include "core/names.h"

namespace caravan::pg {
namespace {

bool IsInWord(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

/// The length of `text` up to the end of the first `closer` at or after `from`.
size_t Through(std::string_view text, std::string_view closer, size_t from) {
  const size_t at = text.find(closer, from);
  return at == std::string_view::npos ? text.size() : at + closer.size();
}

size_t CommentLength(std::string_view text) {
  size_t at = 2;
  for (int depth = 1; depth > 0 && at < text.size();) {
    const std::string_view pair = text.substr(at, 2);
    const int step = static_cast<int>(pair == "/*") - static_cast<int>(pair == "*/");
    depth += step;
    at += step == 0 ? 1 : 2;
  }
  return at;
}

size_t EscapedStringLength(std::string_view text) {
  size_t at = 2;
  while (at < text.size() && (text[at] != '\'' || text.substr(at, 2) == "''")) {
    at += text[at] == '\\' || text[at] == '\'' ? 2 : 1;
  }
  return std::min(at + 1, text.size());
}

/// Of the comment, quoted text, word or single character that `text` starts with.
size_t TokenLength(std::string_view text) {
  if (text.starts_with("--")) return Through(text, "\n", 2);
  if (text.starts_with("/*")) return CommentLength(text);
  if (text.starts_with("E'") || text.starts_with("e'")) return EscapedStringLength(text);
  if (text[0] == '\'' || text[0] == '"') return Through(text, text.substr(0, 1), 1);
  size_t end = 1;
  if (text[0] == '$') {
    while (end < text.size() && IsInWord(text[end])) ++end;
    return text.substr(end, 1) == "$" ? Through(text, text.substr(0, end + 1), end + 1) : end;
  }
  while (IsInWord(text[0]) && end < text.size() && (IsInWord(text[end]) || text[end] == '$')) ++end;
  return end;
}

/// Calls `visit(token, at)` for each token outside brackets.
template <typename Visit>
void VisitOuterTokens(std::string_view sql, Visit visit) {
  int depth = 0;
  for (size_t at = 0; at < sql.size();) {
    const std::string_view token = sql.substr(at, TokenLength(sql.substr(at)));
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    if (depth <= 0) visit(token, at);
    at += token.size();
  }
}

}  // namespace

std::vector<std::string> SplitScript(std::string_view sql) {
  std::vector<std::string> statements;
  size_t start = 0;
  const auto end_at = [&](size_t end) {
    const std::string_view statement = Trim(sql.substr(start, end - start));
    if (!statement.empty()) statements.emplace_back(statement);
    start = end + 1;
  };
  int blocks = 0;  // That an END will close.
  std::string before;
  VisitOuterTokens(sql, [&](std::string_view token, size_t at) {
    if (token == ";" && blocks == 0) end_at(at);
    if (!IsInWord(token[0])) return;
    const std::string word = ToLower(token);
    if ((before == "begin" && word == "atomic") || (blocks > 0 && word == "case")) ++blocks;
    if (blocks > 0 && word == "end") --blocks;
    before = word;
  });
  end_at(sql.size());
  return statements;
}

std::vector<Word> OuterWords(std::string_view sql) {
  std::vector<Word> words;
  VisitOuterTokens(sql, [&](std::string_view token, size_t at) {
    if (IsInWord(token[0])) words.push_back({ToLower(token), at});
  });
  return words;
}

bool HasWord(std::string_view sql, std::string_view word) {
  for (size_t length = 0; !sql.empty(); sql.remove_prefix(length)) {
    length = std::min(TokenLength(sql), sql.size());
    if (length == word.size() && ToLower(sql.substr(0, length)) == word) return true;
  }
  return false;
}

size_t FindOuterWords(std::string_view sql, std::string_view first, std::string_view second) {
  const std::vector<Word> words = OuterWords(sql);
  for (size_t i = 0; i < words.size(); ++i) {
    const bool is_followed =
        second.empty() || (i + 1 < words.size() && words[i + 1].text == second);
    if (words[i].text == first && is_followed) return words[i].at;
  }
  return std::string_view::npos;
}

}  // namespace caravan::pg
