#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "health/document/document.h"
#include "health/document/layout.h"

namespace caravan::document {
namespace {

constexpr size_t kColumns = 100;

std::string Indented(std::string_view lines, size_t indent) {
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  std::string out;
  for (const auto line : std::views::split(lines, '\n')) {
    if (!line.empty()) out.append(indent, ' ').append(line.begin(), line.end());
    out += '\n';
  }
  return out;
}

std::string Wrapped(std::string_view text, size_t width) {
  const std::string line = OneLine(text);
  std::string out;
  size_t used = 0;
  for (const auto piece : std::views::split(line, ' ')) {
    const std::string_view word(piece.begin(), piece.end());
    if (used > 0) {
      const bool fits = used + 1 + Width(word) <= width;
      out += fits ? ' ' : '\n';
      used = fits ? used + 1 : 0;
    }
    out += word;
    used += Width(word);
  }
  return out + '\n';
}

std::string Titled(const Badge& badge, const std::string& title) {
  return OneLine(badge.text.empty() ? title : fmt::format("[{}] {}", badge.text, title)) + '\n';
}

std::string Render(const Heading& heading) { return Titled(heading.badge, heading.text); }

std::string Render(const Paragraph& paragraph) {
  return Wrapped(paragraph.lead + ' ' + paragraph.text, kColumns - 2);
}

std::string Render(const Code& code) {
  return Indented(Printable(code.text), code.is_flush ? 0 : 2);
}

std::string Render(const Table& table) {
  constexpr size_t kLongestCell = 80;
  std::vector<std::vector<std::string>> lines(1);
  for (const Table::Column& column : table.columns) lines.front().push_back(column.title);
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
  std::vector<size_t> widths(table.columns.size());
  for (std::vector<std::string>& cells : lines) {
    for (size_t i = 0; i < widths.size(); ++i) {
      cells.at(i) = Shortened(cells.at(i), kLongestCell);
      widths[i] = std::max(widths[i], Width(cells[i]));
    }
  }
  std::string out;
  for (const std::vector<std::string>& cells : lines) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) {
      line += table.columns[i].style == Table::Style::kNumber
                  ? fmt::format("{:>{}}  ", cells[i], widths[i])
                  : fmt::format("{:<{}}  ", cells[i], widths[i]);
    }
    out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return out;
}

std::string Render(const BarChart& chart) {
  const std::string caption = Caption(chart);
  return (caption.empty() ? "" : caption + '\n') + Indented(DrawBars(chart), 2);
}

}  // namespace

std::string ToText(const Document& document) {
  std::string out = OneLine(document.title) + '\n';
  if (!document.subtitle.empty()) out += Wrapped(document.subtitle, kColumns);
  for (const Section& section : document.sections) {
    out += '\n';
    if (!section.title.empty()) out += Titled(section.badge, section.title);
    bool after_text = true;
    for (const Block& block : section.blocks) {
      const auto* const code = std::get_if<Code>(&block);
      const bool is_heading = std::holds_alternative<Heading>(block);
      const bool is_text = code != nullptr ? !code->is_flush
                                           : is_heading || std::holds_alternative<Paragraph>(block);
      if (&block != section.blocks.data() && (is_heading || !is_text || !after_text)) out += '\n';
      after_text = is_text;

      const bool is_flush = section.title.empty() || (code != nullptr && code->is_flush);
      out += Indented(std::visit([](const auto& each) { return Render(each); }, block),
                      is_flush ? 0 : 2);
    }
  }
  return out;
}

}  // namespace caravan::document
