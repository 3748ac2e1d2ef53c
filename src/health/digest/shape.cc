#include "health/digest/shape.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/names.h"
#include "health/query/lexer.h"
#include "health/query/sql_file.h"

namespace caravan::health::digest {
namespace {

using query::Lexer;
using query::Token;
using enum Token::Kind;

constexpr std::string_view kCutShort = "? …";

/// Words after which a parenthesis is no call, and a minus no subtraction.
bool PrecedesOperand(const Token& token) {
  return token.IsAnyOf({"in",     "and",    "or",       "as",        "on",      "from",   "select",
                        "where",  "values", "join",     "not",       "exists",  "by",     "then",
                        "else",   "when",   "between",  "using",     "over",    "filter", "union",
                        "all",    "having", "distinct", "lateral",   "with",    "set",    "limit",
                        "offset", "copy",   "except",   "intersect", "conflict"});
}

bool EndsWell(std::string_view sql, bool backslashes) {
  Lexer lexer(sql, backslashes);
  Token token;
  while (lexer.Next(token)) continue;
  return token.kind != kUnclosed;
}

/// Whether a plain string would end elsewhere if backslashes were escapes.
bool DependsOnBackslashes(const Token& string) {
  if (string.text.find("\\'") == std::string_view::npos) return false;
  Token other;
  Lexer(string.text, true).Next(other);
  return other.kind != kString || other.text.size() != string.text.size();
}

/// A word processor's quotes, which to the server are letters.
bool HasCurlyQuote(std::string_view text) {
  return text.find("‘"[0]) != std::string_view::npos &&
         std::ranges::any_of(std::array{"‘", "’", "“", "”", "„"}, [&](const char* quote) {
           return text.find(quote) != std::string_view::npos;
         });
}

class ShapeWriter {
 public:
  ShapeWriter(std::string_view sql, std::string& shape) : sql_(sql), out_(shape) {}

  void Write() {
    out_.clear();
    const bool has_curly_quotes = HasCurlyQuote(sql_);
    Lexer lexer(sql_);
    for (Token token; lexer.Next(token); last_ = token) {
      if (token.kind == kUnclosed || (token.kind == kString && IsInDoubt(token)) ||
          (has_curly_quotes && token.kind == kWord && HasCurlyQuote(token.text))) {
        if (!out_.empty()) out_ += ' ';
        out_ += kCutShort;
        return;
      }
      Follow(token);
      Add(token);
    }
    while (out_.ends_with(';')) out_.pop_back();
  }

 private:
  /// A log does not say how standard_conforming_strings was set.
  bool IsInDoubt(const Token& string) {
    if (is_standard_ || !DependsOnBackslashes(string)) return false;
    is_standard_ = EndsWell(sql_, false) && !EndsWell(sql_, true);
    return !is_standard_;
  }

  /// Outside queries, a setting or an option takes a bare word as its value.
  void Follow(const Token& token) {
    if (out_.empty() || last_.Is(";")) {
      has_options_ = token.IsAnyOf({"set", "alter", "create"});
      in_setting_ = in_value_ = false;
    }
    if (!has_options_) return;
    if (token.Is("select") || (last_.Is("as") && token.kind != kString))
      has_options_ = in_setting_ = false;
    in_value_ = !token.Is(";") && has_options_ &&
                (last_.Is("=") || last_.Is("password") ||
                 (in_setting_ && (in_value_ || last_.IsAnyOf({"to", "zone"}))));
    in_setting_ = in_setting_ || token.Is("set");
  }

  [[nodiscard]] bool IsLiteral(const Token& token) const {
    if (token.is_name()) return in_value_ || token.Is("true") || token.Is("false");
    return token.kind == kString || token.kind == kNumber || token.kind == kParameter;
  }

  [[nodiscard]] bool NeedsSpace(const Token& token) const {
    if (out_.empty()) return false;
    const char before = out_.back();
    if (before == '(' || before == '[' || before == '.' || before == ':') return false;
    if (token.kind != kPunctuation) return true;
    return token.Is("(") ? !last_.is_name() || PrecedesOperand(last_) : token.Is("$");
  }

  void Add(const Token& token) {
    const bool is_literal = IsLiteral(token);
    if (is_literal && sign_at_ != std::string::npos) {
      out_.resize(sign_at_);
      if (NeedsSpace(token)) out_ += ' ';
    } else {
      const bool is_sign =
          token.kind == kOperator && token.IsAnyOf({"-", "+"}) &&
          (last_.kind == kOperator || last_.IsAnyOf({"(", ",", "["}) || PrecedesOperand(last_));
      sign_at_ = is_sign ? out_.size() : std::string::npos;
      if (NeedsSpace(token)) out_ += ' ';
    }
    if (is_literal) {
      sign_at_ = std::string::npos;
      out_ += '?';
    } else if (token.kind == kWord) {
      const size_t start = out_.size();
      out_ += token.text;
      std::transform(out_.begin() + start, out_.end(), out_.begin() + start, query::Lower);
    } else if (token.kind == kPunctuation && token.text.size() == 1) {
      AddPunctuation(token.text.front());
    } else {
      out_ += token.text;
    }
    // A list may hold literals, NULLs, and casts of them.
    if (!is_literal && token.kind != kPunctuation && sign_at_ == std::string::npos &&
        !last_.Is("::") && !token.IsAnyOf({"null", "default"})) {
      list_at_ = std::string::npos;
    }
  }

  void AddPunctuation(char c) {
    if (c == ')' || c == ']') {
      if (list_at_ != std::string::npos) out_.replace(list_at_, std::string::npos, "...");
      list_at_ = std::string::npos;
    }
    if (c == '(' || c == '[') {
      const bool is_list =
          last_.IsAnyOf({"in", "values", "array"}) ||
          (last_.Is(",") && rows_at_ != std::string::npos && depth_ == rows_depth_);
      list_at_ = is_list ? out_.size() + 1 : std::string::npos;
      if (last_.Is("values") || (last_.Is("(") && out_.ends_with(" in ("))) {
        rows_at_ = out_.size();
        row_size_ = 0;
        rows_depth_ = depth_;
        list_at_ = out_.size() + 1;
      }
      ++depth_;
    }
    out_ += c;
    if (c == ')' || c == ']') --depth_;
    if (c == ')' && rows_at_ != std::string::npos && depth_ <= rows_depth_) EndRow();
  }

  /// Rows that look like the first are left out, however many there are.
  void EndRow() {
    constexpr std::string_view kMore = ", ...";
    if (depth_ < rows_depth_) {
      rows_at_ = std::string::npos;
      return;
    }
    if (row_size_ == 0) {
      row_size_ = out_.size() - rows_at_;
      return;
    }
    const std::string_view first = std::string_view(out_).substr(rows_at_, row_size_);
    std::string_view rest = std::string_view(out_).substr(rows_at_ + row_size_);
    if (rest.starts_with(kMore)) rest.remove_prefix(kMore.size());
    if (rest.starts_with(", ") && rest.substr(2) == first) {
      out_.replace(rows_at_ + row_size_, std::string::npos, kMore);
    } else {
      rows_at_ = std::string::npos;
    }
  }

  std::string_view sql_;
  std::string& out_;
  Token last_;
  bool is_standard_ = false;
  bool has_options_ = false;
  bool in_setting_ = false;
  bool in_value_ = false;
  int depth_ = 0;

  // Places in `out_`, or npos.
  size_t sign_at_ = std::string::npos;  // Of a minus that may belong to the next number.
  size_t list_at_ = std::string::npos;  // Of an open list that holds only literals so far.
  size_t rows_at_ = std::string::npos;  // Of the first row of VALUES.
  size_t row_size_ = 0;
  int rows_depth_ = 0;
};

bool IsCatalog(std::string_view name) {
  return (name.starts_with("pg_") && !name.starts_with("pg_temp")) || name.starts_with("gp_") ||
         name == "information_schema" || name == "citus_tables" || name == "citus_shards";
}

}  // namespace

void MakeShape(std::string_view sql, std::string& shape) { ShapeWriter(sql, shape).Write(); }

std::string VerbOf(std::string_view sql) {
  const std::string word = query::FirstWord(sql);
  const bool is_known = query::StartsAsQuery(sql) ||
                        Token{kWord, word}.IsAnyOf({"insert", "update", "delete", "create", "alter",
                                                    "drop", "copy", "set", "grant"});
  return is_known ? word + " …" : "…";
}

bool ReadsOnlyCatalog(std::string_view shape) {
  if (shape.find("p_") == std::string_view::npos && shape.find("g_") == std::string_view::npos &&
      shape.find("n_schema") == std::string_view::npos &&
      shape.find("citus_") == std::string_view::npos) {
    return false;
  }
  if (!query::StartsAsQuery(shape)) return false;
  const std::vector<Token> tokens = query::Tokenize(shape);
  std::set<std::string> subqueries;
  bool reads_catalog = false;
  for (size_t i = 1; i < tokens.size(); ++i) {
    const Token next = i + 1 < tokens.size() ? tokens[i + 1] : Token();
    if (tokens[i - 1].IsAnyOf({"with", "recursive", ","}) && next.IsAnyOf({"as", "("})) {
      subqueries.insert(NameOf(tokens[i]));
    }
    // FROM also stands in IS DISTINCT FROM, and in calls such as extract(… FROM …).
    const bool is_table = tokens[i - 1].IsAnyOf({"from", "join"}) && tokens[i].is_name() &&
                          !next.IsAnyOf({"(", "::"}) && !tokens[i].Is("lateral") &&
                          (i < 2 || !tokens[i - 2].IsAnyOf({"distinct", "epoch", "both"}));
    if (!is_table) continue;
    const std::string name = NameOf(tokens[i]);
    if (!IsCatalog(name) && !subqueries.contains(name)) return false;
    reads_catalog = reads_catalog || IsCatalog(name);
  }
  return reads_catalog;
}

bool MayShowLiterals(std::string_view sql) {
  const auto moves_rows = [](const std::string& statement) {
    const std::string word = query::FirstWord(statement);
    return query::StartsAsQuery(statement) ||
           Token{kWord, word}.IsAnyOf({"insert", "update", "delete", "merge"});
  };
  const std::string lower = ToLower(sql);
  const auto is_mentioned = [&](const char* word) { return lower.find(word) != std::string::npos; };
  constexpr std::array kSecrets = {"passw", "pwd", "secret", "token", "crypt", "dblink", "://"};
  return std::ranges::all_of(query::SplitStatements(sql), moves_rows) &&
         std::ranges::none_of(kSecrets, is_mentioned);
}

}  // namespace caravan::health::digest
