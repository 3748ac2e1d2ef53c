#pragma once

// A report for people, and its three forms. Every string in it is plain text, in any encoding or
// none: no form lets it act as markup or steer a terminal.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace caravan::document {

enum class Tone : std::uint8_t { kPlain, kGood, kInfo, kWarning, kCritical };

/// A word that stands out before a title. It is left out if its text is empty.
struct Badge {
  std::string text;
  Tone tone = Tone::kPlain;
};

/// Starts a part of a section.
struct Heading {
  std::string text;
  Badge badge;
};

struct Paragraph {
  std::string text;
  std::string lead;  // Stressed words before it: "Fix:".
};

/// Lines to copy, shown as they are.
struct Code {
  std::string text;
  std::string language = "sql";
  bool is_flush = false;  // Never indented, since that would change a string of several lines.
};

struct Table {
  enum class Style : std::uint8_t { kText, kNumber, kCode };
  struct Column {
    std::string title;
    Style style = Style::kText;
  };

  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;  // Each has a cell for every column.
};

/// Horizontal bars on one scale.
struct BarChart {
  struct Bar {
    std::string label;
    double value = 0;
    std::string text;  // The value as people read it: "1.9 GiB".
    Tone tone = Tone::kPlain;
    size_t series = 0;
  };

  std::string title;
  std::vector<Bar> bars;
  /// Names for Bar::series, if there are several. Neighbours with one label then form a group.
  std::vector<std::string> series;
  bool logarithmic = false;
};

using Block = std::variant<Heading, Paragraph, Code, Table, BarChart>;

struct Section {
  std::string title;  // May be empty.
  Badge badge;
  std::vector<Block> blocks;
};

struct Document {
  std::string title;
  std::string subtitle;
  std::vector<Section> sections;
};

/// For a terminal of 100 columns.
std::string ToText(const Document& document);
/// As GitHub reads it.
std::string ToMarkdown(const Document& document);
/// One page, light or dark, that runs no script and loads nothing. A mail reader that drops its
/// SVG still shows every label and value.
std::string ToHtml(const Document& document);

}  // namespace caravan::document
