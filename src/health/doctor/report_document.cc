#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "core/units.h"
#include "health/doctor/doctor.h"
#include "health/document/document.h"

namespace caravan::health::doctor {
namespace {

using namespace document;

constexpr std::string_view kNotChecked = "not-checked";

Tone ToneOf(Severity severity) {
  return std::array{Tone::kInfo, Tone::kWarning, Tone::kCritical}.at(static_cast<size_t>(severity));
}

Badge BadgeOf(Severity severity) { return {std::string(Name(severity)), ToneOf(severity)}; }

Block ToBlock(const std::string& fix) {
  if (fix.ends_with('.')) return Paragraph{fix, "Fix:"};
  return Code{fix, fix.ends_with(';') ? "sql" : "sh"};
}

BarChart ToChart(const Measure& measure) {
  BarChart chart{measure.title};
  for (const auto& [label, value] : measure.bars) {
    const auto whole = static_cast<int64_t>(value);
    const std::array texts = {Count(whole), Bytes(whole),
                              value < 1 ? fmt::format("{:.0f}ms", value * 1000) : Duration(value),
                              fmt::format("{:.0f}%", value)};
    chart.bars.push_back({label, value, texts.at(static_cast<size_t>(measure.unit))});
  }
  return chart;
}

/// Objects of which just the same is said are named together.
std::vector<Finding> FindingsOf(const Report& report, std::string_view check) {
  std::vector<Finding> found;
  std::map<std::string, size_t> places;
  for (const Finding& finding : report.findings) {
    if (finding.check != check) continue;
    const auto [place, is_new] = places.try_emplace(finding.evidence + finding.fix, found.size());
    if (is_new) {
      found.push_back(finding);
    } else {
      found[place->second].object += ", " + finding.object;
    }
  }
  return found;
}

Section ToSection(const Report& report, const std::string& check, size_t most, bool with_charts) {
  const auto outcome = std::ranges::find(report.checks, check, &Outcome::check);
  Section section{outcome == report.checks.end() ? "Not checked, or not in full"
                                                 : fmt::format("{} ({})", outcome->title, check)};
  const std::vector<Finding> findings = FindingsOf(report, check);
  if (with_charts) {
    section.badge = findings.empty() ? Badge() : BadgeOf(findings.front().severity);
    for (const Measure& measure : report.measures) {
      if (measure.check == check) section.blocks.emplace_back(ToChart(measure));
    }
  }
  for (size_t i = 0; i < findings.size(); ++i) {
    if (i == most && check != kNotChecked) {
      section.blocks.emplace_back(Heading{fmt::format(
          "and {} more: see --all or --json", Count(static_cast<int64_t>(findings.size() - i)))});
      break;
    }
    section.blocks.emplace_back(Heading{findings[i].object, BadgeOf(findings[i].severity)});
    for (const auto line : std::views::split(findings[i].evidence, '\n')) {
      section.blocks.emplace_back(Paragraph{{line.begin(), line.end()}});
    }
    section.blocks.push_back(ToBlock(findings[i].fix));
  }
  return section;
}

Document ToDocument(const Report& report, size_t most, bool with_charts) {
  Document page{"Health of " + report.database,
                fmt::format("{}, at {}Z", report.server, FormatTime(report.time).substr(0, 19))};
  std::set<std::string> shown;
  const auto show = [&](const std::string& check) {
    if (!shown.insert(check).second) return;
    page.sections.push_back(ToSection(report, check, most, with_charts));
  };
  for (const Finding& finding : report.findings) show(finding.check);
  for (const Measure& measure : report.measures) {
    if (with_charts) show(measure.check);
  }
  return page;
}

std::string Summary(const Report& report) {
  const auto with = [&](Outcome::Status status) {
    return std::ranges::count(report.checks, status, &Outcome::status);
  };
  std::string text = fmt::format(
      "{} critical, {} and {} for information, from {} in {}.",
      Count(report.count(Severity::kCritical)), Count(report.count(Severity::kWarning), "warning"),
      Count(report.count(Severity::kInfo)), Count(std::ssize(report.checks), "check"),
      Duration(report.seconds));
  if (const auto failed = with(Outcome::Status::kFailed)) {
    text += fmt::format(" {} could not run.", Count(failed, "check"));
  }
  if (const auto partial = with(Outcome::Status::kPartial)) {
    text += fmt::format(" {} could not see everything.", Count(partial, "check"));
  }
  return text;
}

Section Overview(const Report& report) {
  Section section{"Summary", {"no warnings", Tone::kGood}, {Paragraph{Summary(report)}}};
  if (report.has_problems()) section.badge = BadgeOf(report.findings.front().severity);
  BarChart chart{"Findings by check"};
  for (const Finding& finding : report.findings) {
    auto bar = std::ranges::find(chart.bars, finding.check, &BarChart::Bar::label);
    if (bar == chart.bars.end()) {
      bar = chart.bars.insert(bar, {.label = finding.check, .tone = ToneOf(finding.severity)});
    }
    bar->text = Count(static_cast<int64_t>(++bar->value));
  }
  if (!chart.bars.empty()) section.blocks.emplace_back(std::move(chart));
  return section;
}

Section Checklist(const Report& report) {
  Table table{{{"Check"}, {"Looks for"}, {"Result"}, {"Time", Table::Style::kNumber}}};
  for (const Outcome& outcome : report.checks) {
    const auto found = std::ranges::count(report.findings, outcome.check, &Finding::check);
    std::string result = found > 0 ? Count(found, "finding") : "nothing found";
    if (outcome.status == Outcome::Status::kPartial) result += "; incomplete";
    if (outcome.status == Outcome::Status::kFailed) result = "could not run";
    table.rows.push_back({outcome.check, outcome.title, result, Duration(outcome.seconds)});
  }
  return {"All checks", {}, {std::move(table)}};
}

}  // namespace

std::string ToText(const Report& report, bool all) {
  Document page = ToDocument(report, all ? SIZE_MAX : 5, false);
  page.sections.push_back({.blocks = {Paragraph{Summary(report)}}});
  return document::ToText(page);
}

std::string ToHtml(const Report& report) {
  Document page = ToDocument(report, 100, true);
  page.sections.insert(page.sections.begin(), Overview(report));
  page.sections.push_back(Checklist(report));
  return document::ToHtml(page);
}

}  // namespace caravan::health::doctor
