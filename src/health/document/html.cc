#include <fmt/format.h>

#include <array>

#include "health/document/document.h"
#include "health/document/layout.h"

namespace caravan::document {
namespace {

// Mail readers know no CSS variables, so each colour is spelled out.
constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; }
body { margin: 0; background: #fff; color: #1c2430;
  font: 15px/1.5 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif; }
main { display: block; max-width: 62rem; margin: 0 auto; padding: 2rem 1.25rem 3rem; }
h1 { font-size: 1.7rem; line-height: 1.2; margin: 0 0 .3rem; }
h2 { font-size: 1.2rem; margin: 2rem 0 .6rem; padding-top: 1.1rem; border-top: 1px solid #d8dee6; }
h3 { font-size: 1rem; margin: 1.7rem 0 .4rem; }
h1, h2, h3, p, td { overflow-wrap: break-word; }
p { margin: .5rem 0; }
.subtitle, th, figcaption, .series { color: #566273; }
pre, code { font: 13px/1.45 ui-monospace, Menlo, Consolas, monospace; }
pre { margin: .6rem 0; padding: .7rem .9rem; background: #f3f5f8; border-radius: 6px;
  white-space: pre-wrap; overflow-wrap: anywhere; }
.scroll { overflow-x: auto; margin: .8rem 0; }
table { width: 100%; border-collapse: collapse; font-size: 14px; }
th, td { padding: .3rem .8rem .3rem 0; text-align: left; vertical-align: baseline; }
th { font-weight: 600; white-space: nowrap; }
.scroll th, .scroll td { border-bottom: 1px solid #e6eaf0; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
figure { margin: 1rem 0; }
figcaption { font-size: 14px; font-weight: 600; margin-bottom: .3rem; }
figure td { padding: 1px .7rem 1px 0; vertical-align: middle; font-size: 13px; }
figure .label { overflow-wrap: anywhere; min-width: 4rem; }
figure .bar { width: 50%; }
figure .group td { padding-top: .5rem; }
.series { white-space: nowrap; }
svg { display: block; }
.badge { margin-right: .5rem; padding: .15rem .55rem; border-radius: 1rem; color: #fff;
  background: #566273; font-size: .72rem; font-weight: 700; letter-spacing: .03em;
  text-transform: uppercase; vertical-align: .15em; white-space: nowrap; }
@media (prefers-color-scheme: dark) {
  body { background: #12161c; color: #dfe5ed; }
  h2, .scroll th, .scroll td { border-color: #2b333f; }
  .subtitle, th, figcaption, .series { color: #97a3b4; }
  pre { background: #1c222b; }
}
)";

// By Tone. White text can be read on each.
constexpr std::array kToneColours = {"#566273", "#1f7a45", "#2a69b8", "#a85d00", "#c5302b"};
constexpr std::array kSeriesColours = {"#3d82d6", "#e08a1e", "#2a9d8f",
                                       "#9467bd", "#d1609b", "#8a94a3"};

const char* Colour(Tone tone) { return kToneColours.at(static_cast<size_t>(tone)); }

std::string Escaped(std::string_view text) {
  std::string out;
  for (const char c : Printable(text)) {
    switch (c) {
      case '&':
        out += "&amp;";
        break;
      case '<':
        out += "&lt;";
        break;
      case '>':
        out += "&gt;";
        break;
      case '"':
        out += "&quot;";
        break;
      default:
        out += c;
    }
  }
  return out;
}

std::string Titled(std::string_view tag, const Badge& badge, const std::string& title) {
  const std::string mark = fmt::format(R"(<span class="badge" style="background:{}">{}</span> )",
                                       Colour(badge.tone), Escaped(badge.text));
  return fmt::format("<{0}>{1}{2}</{0}>\n", tag, badge.text.empty() ? "" : mark, Escaped(title));
}

std::string Render(const Heading& heading) { return Titled("h3", heading.badge, heading.text); }

std::string Render(const Paragraph& paragraph) {
  return fmt::format(
      "<p>{}{}</p>\n",
      paragraph.lead.empty() ? "" : "<strong>" + Escaped(paragraph.lead) + "</strong> ",
      Escaped(paragraph.text));
}

std::string Render(const Code& code) { return "<pre>" + Escaped(code.text) + "</pre>\n"; }

std::string Cell(std::string_view tag, Table::Style style, const std::string& html) {
  return fmt::format("<{0}{1}>{2}</{0}>", tag,
                     style == Table::Style::kNumber ? R"( class="number")" : "", html);
}

std::string Render(const Table& table) {
  std::string out = R"(<div class="scroll"><table><tr>)";
  for (const Table::Column& column : table.columns) {
    out += Cell("th", column.style, Escaped(column.title));
  }
  for (const std::vector<std::string>& row : table.rows) {
    out += "</tr>\n<tr>";
    for (size_t i = 0; i < table.columns.size(); ++i) {
      const Table::Style style = table.columns[i].style;
      const std::string text = Escaped(row.at(i));
      out += Cell("td", style, style == Table::Style::kCode ? "<code>" + text + "</code>" : text);
    }
  }
  return out + "</tr></table></div>\n";
}

std::string Render(const BarChart& chart) {
  const std::vector<double> lengths = BarLengths(chart);
  std::string out = "<figure><figcaption>" + Escaped(Caption(chart)) + "</figcaption><table>\n";
  for (size_t i = 0; i < chart.bars.size(); ++i) {
    const BarChart::Bar& bar = chart.bars[i];
    const bool grouped = !chart.series.empty();
    const bool continues = ContinuesGroup(chart, i);
    out += fmt::format(R"(<tr{}><td class="label">{}</td>)",
                       grouped && !continues ? R"( class="group")" : "",
                       continues ? "" : Escaped(bar.label));
    if (grouped) out += R"(<td class="series">)" + Escaped(chart.series.at(bar.series)) + "</td>";
    out += fmt::format(R"(<td class="bar"><svg width="100%" height="14" aria-hidden="true">)"
                       R"(<rect width="{:.2f}%" height="14" rx="2" fill="{}"/></svg></td>)"
                       R"(<td class="number">{}</td></tr>)"
                       "\n",
                       100 * lengths[i],
                       bar.tone == Tone::kPlain ? kSeriesColours[bar.series % kSeriesColours.size()]
                                                : Colour(bar.tone),
                       Escaped(bar.text));
  }
  return out + "</table></figure>\n";
}

}  // namespace

std::string ToHtml(const Document& document) {
  std::string out = fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
</head>
<body><main>
<h1>{0}</h1>
<p class="subtitle">{2}</p>
)",
                                Escaped(document.title), kStyle, Escaped(document.subtitle));
  for (const Section& section : document.sections) {
    out += "<section>\n";
    if (!section.title.empty()) out += Titled("h2", section.badge, section.title);
    for (const Block& block : section.blocks) {
      out += std::visit([](const auto& each) { return Render(each); }, block);
    }
    out += "</section>\n";
  }
  return out + "</main></body>\n</html>\n";
}

}  // namespace caravan::document
