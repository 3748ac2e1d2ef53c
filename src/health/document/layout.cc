#include "health/document/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <cmath>

namespace caravan::document {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;

/// Control characters, and those that reorder the text around them.
bool Steers(uint32_t c) {
  return (c < ' ' && c != '\n' && c != '\t') || (c >= 0x7F && c <= 0x9F) ||
         (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

bool StartsCharacter(char c) { return !Utf8::is_trail(c); }

std::string Blocks(double length) {
  constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::ceil(length * 32 * 8));
  std::string out;
  for (size_t whole = 0; whole < eighths / 8; ++whole) out += "█";
  return out + kEighths[eighths % 8];
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string out;
  for (const char* at = text.begin(); at != text.end();) {
    const char* const start = at;
    const uint32_t c = Utf8::decode(at, text.end());
    const bool valid = boost::locale::utf::is_valid_codepoint(c);
    if (!valid) at = start + 1;
    if (c == '\r') {
      if (at == text.end() || *at != '\n') out += '\n';
    } else {
      out += valid && !Steers(c) ? std::string_view(start, at) : "\uFFFD";
    }
  }
  return out;
}

std::string OneLine(std::string_view text) {
  std::string out;
  for (const char c : Printable(text)) {
    if (c != ' ' && c != '\n' && c != '\t') {
      out += c;
    } else if (!out.empty() && out.back() != ' ') {
      out += ' ';
    }
  }
  if (out.ends_with(' ')) out.pop_back();
  return out;
}

size_t Width(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string Shortened(std::string_view text, size_t width) {
  std::string line = OneLine(text);
  return Width(line) <= width ? line : fmt::format("{:.{}}…", line, width - 1);
}

std::vector<double> BarLengths(const BarChart& chart) {
  const auto drawn = [](double value) { return std::isfinite(value) && value > 0; };
  double least = INFINITY;
  double most = 0;
  for (const BarChart::Bar& bar : chart.bars) {
    if (!drawn(bar.value)) continue;
    least = std::min(least, bar.value);
    most = std::max(most, bar.value);
  }
  // The scale starts a little below the least value, which would otherwise have no bar.
  const auto scaled = [&](double value) {
    return chart.logarithmic ? std::log(2 * value / least) : value;
  };
  std::vector<double> lengths;
  lengths.reserve(chart.bars.size());
  for (const BarChart::Bar& bar : chart.bars) {
    lengths.push_back(drawn(bar.value) ? scaled(bar.value) / scaled(most) : 0);
  }
  return lengths;
}

std::string Caption(const BarChart& chart) {
  return OneLine(chart.title + (chart.logarithmic ? " (logarithmic scale)" : ""));
}

bool ContinuesGroup(const BarChart& chart, size_t bar) {
  return !chart.series.empty() && bar > 0 && chart.bars[bar].label == chart.bars[bar - 1].label;
}

std::string DrawBars(const BarChart& chart) {
  constexpr size_t kLongestLabel = 40;
  size_t label_width = 0;
  size_t series_width = 0;
  for (const BarChart::Bar& bar : chart.bars) {
    label_width = std::max(label_width, Width(Shortened(bar.label, kLongestLabel)));
  }
  for (const std::string& name : chart.series) {
    series_width = std::max(series_width, Width(OneLine(name)) + 2);
  }
  const std::vector<double> lengths = BarLengths(chart);
  std::string out;
  for (size_t i = 0; i < chart.bars.size(); ++i) {
    const BarChart::Bar& bar = chart.bars[i];
    out += fmt::format(
        "{:{}}  {:{}}{}{}{}\n", ContinuesGroup(chart, i) ? "" : Shortened(bar.label, kLongestLabel),
        label_width, chart.series.empty() ? "" : OneLine(chart.series.at(bar.series)), series_width,
        Blocks(lengths[i]), lengths[i] > 0 ? " " : "", OneLine(bar.text));
  }
  return out;
}

}  // namespace caravan::document
