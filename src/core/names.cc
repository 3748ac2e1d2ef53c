#include "core/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"

namespace caravan {
namespace {

char LowerAscii(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// Splits at `separator` outside double quotes. `append(part, c, quoted)` adds each character.
template <typename Append>
std::vector<std::string> SplitNames(std::string_view text, char separator, Append append) {
  std::vector<std::string> parts(1);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (quoted && text.substr(i, 2) == R"("")") {
      append(parts.back(), text[i++], true);
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && text[i] == separator) {
      parts.emplace_back();
    } else if (quoted || text[i] != ' ') {
      append(parts.back(), text[i], quoted);
    } else {
      // Spaces inside a name count; those round it do not.
      const size_t next = text.find_first_not_of(' ', i);
      const bool inside = !parts.back().empty() && next < text.size() && text[next] != separator;
      if (inside) append(parts.back(), ' ', false);
    }
  }
  if (quoted || std::ranges::any_of(parts, &std::string::empty)) {
    throw Error(ErrorKind::kUsage, fmt::format("{} has {}", Excerpt(text),
                                               quoted ? "an unclosed quote" : "an empty name"));
  }
  return parts;
}

template <typename Append>
TableName SplitTableName(std::string_view text, Append append) {
  const auto parts = SplitNames(text, '.', append);
  if (parts.size() > 2) {
    throw Error(ErrorKind::kUsage, fmt::format("{} is not a table name", Excerpt(text)),
                R"(write schema.table, with double quotes round a name that holds a dot)");
  }
  return {parts.size() == 2 ? parts.front() : "", parts.back()};
}

std::string Enclose(std::string_view text, char quote, std::string_view doubled) {
  std::string out(1, quote);
  for (const char c : text) out.append(doubled.find(c) == std::string_view::npos ? 1 : 2, c);
  return out + quote;
}

std::string QuoteIfNeeded(const std::string& name) {
  const bool plain = std::ranges::all_of(name, [](unsigned char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || c >= 0x80;
  });
  return plain ? name : QuoteName(name);
}

}  // namespace

TableName TableName::Parse(std::string_view text) {
  return SplitTableName(
      text, [](std::string& part, char c, bool quoted) { part += quoted ? c : LowerAscii(c); });
}

std::string TableName::sql() const {
  return schema.empty() ? QuoteName(name) : QuoteName(schema) + "." + QuoteName(name);
}

std::string TableName::label() const {
  return schema.empty() ? QuoteIfNeeded(name) : QuoteIfNeeded(schema) + "." + QuoteIfNeeded(name);
}

TablePattern::TablePattern(std::string_view text) {
  globs_ = SplitTableName(text, [this](std::string& glob, char c, bool quoted) {
    const bool wild = c == '*' || c == '?';
    has_wildcards_ |= wild && !quoted;
    if ((wild && quoted) || c == '[' || c == '\\') glob += '\\';
    glob += quoted ? c : LowerAscii(c);
  });
}

bool TablePattern::Matches(const TableName& table) const {
  const auto matches = [](const std::string& glob, const std::string& name) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  return (globs_.schema.empty() || matches(globs_.schema, table.schema)) &&
         matches(globs_.name, table.name);
}

bool MatchesAny(std::span<const TablePattern> patterns, const TableName& table) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return pattern.Matches(table); });
}

std::vector<std::string> ParseNameList(std::string_view text) {
  return SplitNames(text, ',', [](std::string& part, char c, bool) { part += c; });
}

std::string QuoteName(std::string_view name) { return Enclose(name, '"', "\""); }

std::string QuoteNames(std::span<const std::string> names) {
  return fmt::to_string(fmt::join(names | std::views::transform(QuoteName), ", "));
}

std::string QuoteLiteral(std::string_view text) { return "E" + Enclose(text, '\'', "'\\"); }

std::string Clause(std::string_view pattern, std::string_view text) {
  return text.empty() ? "" : fmt::format(fmt::runtime(pattern), text);
}

std::string ToLower(std::string_view ascii) {
  std::string lower(ascii);
  std::ranges::transform(lower, lower.begin(), LowerAscii);
  return lower;
}

std::string RandomId() {
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) throw Error("the system gives no random numbers");
  return fmt::format("{:016x}", random);
}

}  // namespace caravan
