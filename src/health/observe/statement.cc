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
    const bool is_hidden =
        token.kind == Token::Kind::kString || token.kind == Token::Kind::kUnclosed;
    const std::string_view shown = is_hidden ? "?" : token.text;
    if (text.size() + shown.size() > kLongest) return text + "...";
    text += shown;
    last_end = token.text.data() + token.text.size();
  }
  return text;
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
