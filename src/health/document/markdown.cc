#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "health/document/document.h"
#include "health/document/layout.h"

namespace caravan::document {
namespace {

bool IsWordCharacter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// Escapes no more than it must, since Markdown is often read as it is.
bool IsMarkup(std::string_view line, size_t at) {
  const std::string_view before = line.substr(0, at);
  const std::string_view after = line.substr(at + 1);
  const bool ends_list_number = before.find_first_not_of("0123456789") == std::string_view::npos &&
                                (after.empty() || after.starts_with(' '));
  switch (line[at]) {
    case '_':
      return before.empty() || after.empty() || !IsWordCharacter(before.back()) ||
             !IsWordCharacter(after.front());
    case '-':
    case '+':
    case '=':
      return before.empty();
    case '.':
      return ends_list_number || before.ends_with("www");
    case ')':
      return ends_list_number;
    case ':':
      return after.starts_with("//");
    default:
      return std::string_view("\\`*[]<>|&#~$@").find(line[at]) != std::string_view::npos;
  }
}

std::string Escaped(std::string_view text) {
  const std::string line = OneLine(text);
  std::string out;
  for (size_t at = 0; at < line.size(); ++at) {
    if (IsMarkup(line, at)) out += '\\';
    out += line[at];
  }
  return out;
}

/// More backticks than `text` has in a row.
std::string Fence(std::string_view text, size_t least) {
  size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');  // NOLINT(modernize-return-braced-init-list): not a list.
}

std::string CodeCell(std::string_view text) {
  // Readers disagree on where a cell ends if its code has these.
  if (text.find_first_of("|`\\") != std::string_view::npos) return Escaped(text);
  const std::string line = OneLine(text);
  return line.empty() ? "" : '`' + line + '`';
}

std::string Titled(std::string_view level, const Badge& badge, const std::string& title) {
  return fmt::format("{} {}{}\n", level,
                     badge.text.empty() ? "" : "**" + Escaped(badge.text) + "** ", Escaped(title));
}

std::string Render(const Heading& heading) { return Titled("###", heading.badge, heading.text); }

std::string Render(const Paragraph& paragraph) {
  return (paragraph.lead.empty() ? "" : "**" + Escaped(paragraph.lead) + "** ") +
         Escaped(paragraph.text) + '\n';
}

std::string Render(const Code& code) {
  const std::string text = Printable(code.text);
  return fmt::format("{0}{1}\n{2}{3}{0}\n", Fence(text, 3), code.language, text,
                     text.ends_with('\n') ? "" : "\n");
}

std::string Render(const Table& table) {
  std::string out = "|";
  for (const Table::Column& column : table.columns) out += ' ' + Escaped(column.title) + " |";
  out += "\n|";
  for (const Table::Column& column : table.columns) {
    out += column.style == Table::Style::kNumber ? "--:|" : "---|";
  }
  for (const std::vector<std::string>& row : table.rows) {
    out += "\n|";
    for (size_t i = 0; i < table.columns.size(); ++i) {
      const bool is_code = table.columns[i].style == Table::Style::kCode;
      out += ' ' + (is_code ? CodeCell(row.at(i)) : Escaped(row.at(i))) + " |";
    }
  }
  return out + '\n';
}

std::string Render(const BarChart& chart) {
  const std::string caption = Escaped(Caption(chart));
  return (caption.empty() ? "" : caption + "\n\n") + Render(Code{DrawBars(chart), "text"});
}

}  // namespace

std::string ToMarkdown(const Document& document) {
  std::string out = Titled("#", {}, document.title);
  if (!document.subtitle.empty()) out += '\n' + Escaped(document.subtitle) + '\n';
  for (const Section& section : document.sections) {
    if (!section.title.empty()) out += '\n' + Titled("##", section.badge, section.title);
    for (const Block& block : section.blocks) {
      out += '\n' + std::visit([](const auto& each) { return Render(each); }, block);
    }
  }
  return out;
}

}  // namespace caravan::document
