#pragma once

// What the forms of a document share.

#include <string>
#include <string_view>
#include <vector>

#include "health/document/document.h"

namespace caravan::document {

/// Valid UTF-8 with no control characters but line feeds and tabs.
std::string Printable(std::string_view text);
/// Printable(), with each run of white space as one space.
std::string OneLine(std::string_view text);
/// The number of characters in valid UTF-8.
size_t Width(std::string_view text);
/// OneLine(), cut to `width` characters, of which the last is then an ellipsis.
std::string Shortened(std::string_view text, size_t width);

/// The length of each bar, from 0 to 1.
std::vector<double> BarLengths(const BarChart& chart);
/// The chart's title, which says so if the scale is logarithmic.
std::string Caption(const BarChart& chart);
/// Whether a bar is in the same group as the one before it.
bool ContinuesGroup(const BarChart& chart, size_t bar);
/// The bars in block characters, a line each.
std::string DrawBars(const BarChart& chart);

}  // namespace caravan::document
