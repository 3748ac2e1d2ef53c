#include "health/statement.h"

#include <algorithm>
#include <span>
#include <vector>

#include "core/names.h"

namespace caravan::health {
namespace {

constexpr auto kNone = std::string_view::npos;

struct Token {
  std::string_view text;
  bool is_name = false;
  bool is_string = false;
};
using Tokens = std::span<const Token>;

bool IsWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

/// The length of the comment that `sql` starts with.
size_t CommentLength(std::string_view sql) {
  if (sql.starts_with("--")) return std::min(sql.find('\n'), sql.size());
  size_t at = 0;
  for (int depth = 0; at < sql.size() && (depth > 0 || (at == 0 && sql.starts_with("/*")));) {
    const std::string_view pair = sql.substr(at, 2);
    const int step = pair == "/*" ? 1 : (pair == "*/" ? -1 : 0);
    depth += step;
    at += step == 0 ? 1 : 2;
  }
  return at;
}

size_t QuotedLength(std::string_view sql, bool has_escapes) {
  for (size_t at = 1; at < sql.size(); ++at) {
    if (has_escapes && sql[at] == '\\') {
      ++at;
    } else if (sql[at] == sql[0] && (++at == sql.size() || sql[at] != sql[0])) {
      return at;
    }
  }
  return sql.size();
}

Token NextToken(std::string_view sql) {
  if (sql[0] == '"') return {sql.substr(0, QuotedLength(sql, false)), true};
  if (sql[0] == '\'') return {sql.substr(0, QuotedLength(sql, false)), false, true};
  if (sql.starts_with("E'") || sql.starts_with("e'")) {
    return {sql.substr(0, 1 + QuotedLength(sql.substr(1), true)), false, true};
  }
  if (IsWordCharacter(sql[0])) {
    const auto* const end =
        std::ranges::find_if(sql, [](char c) { return !IsWordCharacter(c) && c != '$'; });
    return {{sql.begin(), end}, std::isdigit(static_cast<unsigned char>(sql[0])) == 0};
  }
  const auto* const tag_end = std::find_if_not(sql.begin() + 1, sql.end(), IsWordCharacter);
  if (sql[0] != '$' || tag_end == sql.end() || *tag_end != '$') return {sql.substr(0, 1)};
  const std::string_view tag(sql.begin(), tag_end + 1);
  const size_t close = sql.find(tag, tag.size());
  return {sql.substr(0, close == kNone ? kNone : close + tag.size()), false, true};
}

std::vector<Token> Tokenize(std::string_view sql) {
  std::vector<Token> tokens;
  while (!(sql = Trim(sql)).empty()) {
    size_t length = CommentLength(sql);
    if (length == 0) length = tokens.emplace_back(NextToken(sql)).text.size();
    sql.remove_prefix(length);
  }
  return tokens;
}

bool Is(const Token& token, std::string_view word) { return ToLower(token.text) == word; }

bool Take(Tokens& rest, std::string_view word) {
  if (rest.empty() || !Is(rest.front(), word)) return false;
  rest = rest.subspan(1);
  return true;
}

/// Takes names with `separator` between them.
std::string TakeNames(Tokens& rest, const char* separator) {
  std::string names;
  while (!rest.empty() && rest.front().is_name) {
    names += rest.front().text;
    rest = rest.subspan(1);
    if (!Take(rest, separator)) break;
    names += separator;
  }
  return names;
}

std::optional<Export> AsCopy(Tokens rest, bool may_run_on_segments) {
  Export copy;
  if (Take(rest, "(")) {
    int depth = 1;
    const auto close = std::ranges::find_if(rest, [&](const Token& token) {
      return (depth += static_cast<int>(token.text == "(") - static_cast<int>(token.text == ")")) ==
             0;
    });
    if (close == rest.end()) return may_run_on_segments ? std::nullopt : std::optional(copy);
    copy.query = Trim({rest.front().text.data(), close->text.data()});
    rest = {close + 1, rest.end()};
  } else {
    Take(rest, "binary");
    copy.table = TakeNames(rest, ".");
    if (Take(rest, "(")) copy.columns = TakeNames(rest, ",");
    Take(rest, ")");
  }
  if (!Take(rest, "to") || rest.empty()) return std::nullopt;
  const bool is_parallel = std::ranges::any_of(rest, [](const Token& token) {
    return Is(token, "segment") || Is(token, "on_segment") || token.text.find("<SEGID>") != kNone;
  });
  const bool is_cut = rest.back().is_string && !rest.back().text.ends_with('\'');
  if (may_run_on_segments && (is_parallel || is_cut)) return std::nullopt;
  return copy;
}

}  // namespace

std::string WithoutLiterals(std::string_view sql) {
  constexpr size_t kLongest = 200;
  std::string text;
  const char* last_end = nullptr;
  for (const Token& token : Tokenize(sql)) {
    if (!text.empty() && token.text.data() != last_end) text += ' ';
    if (text.size() + (token.is_string ? 1 : token.text.size()) > kLongest) return text + "...";
    text += token.is_string ? "?" : token.text;
    last_end = token.text.data() + token.text.size();
  }
  return text;
}

std::optional<Export> AsExport(std::string_view sql, bool may_run_on_segments) {
  std::vector<Token> tokens = Tokenize(sql);
  while (!tokens.empty() && Is(tokens.back(), ";")) tokens.pop_back();
  // Of several statements, there is no telling which one is running.
  if (std::ranges::count(tokens, ";", &Token::text) > 0) return std::nullopt;

  Tokens rest = tokens;
  if (Take(rest, "copy")) return AsCopy(rest, may_run_on_segments);
  Export whole;
  if (Take(rest, "select")) {
    if (!Take(rest, "*")) whole.columns = TakeNames(rest, ",");
    if (!Take(rest, "from")) return std::nullopt;
  } else if (!Take(rest, "table")) {
    return std::nullopt;
  }
  whole.table = TakeNames(rest, ".");
  // By default the server keeps 1023 bytes, so a text near that length may have gone on.
  constexpr size_t kSurelyWhole = 1000;
  if (whole.table.empty() || !rest.empty() || sql.size() > kSurelyWhole) return std::nullopt;
  return whole;
}

}  // namespace caravan::health
