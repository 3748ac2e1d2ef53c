#include "health/observe/statement.h"

#include <algorithm>
#include <span>
#include <vector>

#include "core/names.h"
#include "health/query/lexer.h"

namespace caravan::health {
namespace {

using query::Token;
using Tokens = std::span<const Token>;

bool IsValue(const Token& token) {
  using Kind = Token::Kind;
  return token.kind == Kind::kString || token.kind == Kind::kNumber ||
         token.kind == Kind::kUnclosed;
}

bool Take(Tokens& rest, std::string_view word) {
  if (rest.empty() || !rest.front().Is(word)) return false;
  rest = rest.subspan(1);
  return true;
}

/// Takes names with `separator` between them.
std::string TakeNames(Tokens& rest, const char* separator) {
  std::string names;
  while (!rest.empty() && rest.front().is_name()) {
    names += rest.front().text;
    rest = rest.subspan(1);
    if (!Take(rest, separator)) break;
    names += separator;
  }
  return names;
}

std::optional<Export> AsCopy(Tokens rest, bool may_run_on_segments) {
  Export copy{.is_copy = true};
  if (Take(rest, "(")) {
    int depth = 1;
    const auto close = std::ranges::find_if(rest, [&](const Token& token) {
      return (depth += static_cast<int>(token.text == "(") - static_cast<int>(token.text == ")")) ==
             0;
    });
    if (close == rest.end()) return may_run_on_segments ? std::nullopt : std::optional(copy);
    copy.query = Trim({rest.front().text.begin(), close->text.begin()});
    rest = {close + 1, rest.end()};
  } else {
    Take(rest, "binary");
    copy.table = TakeNames(rest, ".");
    if (Take(rest, "(")) copy.columns = TakeNames(rest, ",");
    Take(rest, ")");
  }
  if (!Take(rest, "to") || rest.empty()) return std::nullopt;
  const bool is_parallel = std::ranges::any_of(rest, [](const Token& token) {
    return token.Is("segment") || token.Is("on_segment") ||
           token.text.find("<SEGID>") != std::string_view::npos;
  });
  const bool is_cut = rest.back().kind == Token::Kind::kUnclosed;
  if (may_run_on_segments && (is_parallel || is_cut)) return std::nullopt;
  return copy;
}

}  // namespace

std::string WithoutLiterals(std::string_view sql) {
  constexpr size_t kLongest = 200;
  std::string text;
  const char* last_end = nullptr;
  for (const Token& token : query::Tokenize(sql)) {
    if (!text.empty() && token.text.data() != last_end) text += ' ';
    const std::string_view shown = IsValue(token) ? "?" : token.text;
    if (text.size() + shown.size() > kLongest) return text + "...";
    text += shown;
    last_end = token.text.data() + token.text.size();
  }
  return text;
}

bool HasValues(std::string_view sql) {
  return std::ranges::any_of(query::Tokenize(sql), [](const Token& token) {
    return IsValue(token) || token.kind == Token::Kind::kParameter;
  });
}

bool OnlyReads(std::string_view sql) {
  const std::vector<Token> tokens = query::Tokenize(sql);
  return !tokens.empty() &&
         tokens.front().IsAnyOf({"select", "table", "values", "with", "(", "fetch"}) &&
         std::ranges::none_of(tokens, [](const Token& token) {
           return token.IsAnyOf({"insert", "update", "delete", "merge"});
         });
}

std::optional<Export> AsExport(std::string_view sql, bool may_run_on_segments) {
  std::vector<Token> tokens = query::Tokenize(sql);
  while (!tokens.empty() && tokens.back().Is(";")) tokens.pop_back();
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
