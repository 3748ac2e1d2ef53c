#pragma once

#include <compare>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace caravan {

/// PostgreSQL cuts longer names, so Caravan refuses them.
inline constexpr size_t kMaxNameBytes = 63;

struct TableName {
  std::string schema;  // Empty: wherever the search path leads.
  std::string name;

  /// Reads `orders` or `sales."Order Lines"` as SQL would. Throws Error(kUsage).
  static TableName Parse(std::string_view text);

  /// For statements: always quoted.
  [[nodiscard]] std::string sql() const;
  /// For people and file names: quoted only where Parse() needs it.
  [[nodiscard]] std::string label() const;

  auto operator<=>(const TableName&) const = default;
};

/// A table name in which, outside quotes, `*` stands for any text and `?` for one character.
class TablePattern {
 public:
  /// Throws Error(kUsage).
  explicit TablePattern(std::string_view text);

  [[nodiscard]] bool has_wildcards() const { return has_wildcards_; }
  /// A pattern without a schema matches in every schema.
  [[nodiscard]] bool Matches(const TableName& table) const;

 private:
  TableName globs_;
  bool has_wildcards_ = false;
};

bool MatchesAny(std::span<const TablePattern> patterns, const TableName& table);

/// Splits `id, "Unit Price"` at commas outside quotes. Case is kept: see Table::Find().
std::vector<std::string> ParseNameList(std::string_view text);

std::string QuoteName(std::string_view name);
std::string QuoteNames(std::span<const std::string> names);
std::string QuoteLiteral(std::string_view text);
/// `pattern` with `text` in place of its {}; nothing if `text` is empty.
std::string Clause(std::string_view pattern, std::string_view text);

std::string ToLower(std::string_view ascii);

inline std::string_view Trim(std::string_view text) {
  const auto blank = [](char c) { return c <= ' ' && (c == ' ' || (c >= '\t' && c <= '\r')); };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Takes off the front of `text` all before the first `separator`, and that too.
inline std::string_view TakeUntil(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  const std::string_view piece = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + separator.size());
  return piece;
}

/// Sixteen random hex digits, for hidden tables, files and URLs.
std::string RandomId();

}  // namespace caravan
