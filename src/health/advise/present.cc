#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/units.h"
#include "health/advise/advise.h"
#include "health/document/amounts.h"

namespace caravan::health::advise {
namespace {

using document::Badge;
using document::Paragraph;
using document::Seconds;
using document::Section;
using document::Table;
using document::Tone;
using enum Table::Style;

std::string Number(std::optional<double> number) {
  return number ? Count(std::llround(std::min(*number, 1e18))) : "";
}

Section Findings(const Report& report) {
  Section section{.title = "Findings"};
  for (const Finding& finding : report.findings) {
    section.blocks.emplace_back(document::Heading{
        finding.check + ": " + finding.object,
        finding.is_warning ? Badge{"warning", Tone::kWarning} : Badge{"info", Tone::kInfo}});
    section.blocks.emplace_back(Paragraph{finding.evidence});
    section.blocks.emplace_back(Paragraph{finding.fix, "Fix:"});
  }
  if (section.blocks.empty()) {
    section.blocks.emplace_back(Paragraph{
        report.seconds
            ? "None."
            : "None in the plan. --analyze runs the query, to check its estimates and spills."});
  }
  return section;
}

Section Steps(const Report& report) {
  if (report.steps.empty()) return {};
  Table table{{{"Estimate", kNumber}}};
  if (report.seconds) {
    for (const char* title : {"Rows", "Loops", "Time", "Share"})
      table.columns.push_back({title, kNumber});
  }
  table.columns.push_back({"Step", kCode});
  double total = 0;
  for (const StepReport& step : report.steps) total += step.seconds;
  for (const StepReport& step : report.steps) {
    std::vector<std::string>& row = table.rows.emplace_back(1, Number(step.estimated_rows));
    if (report.seconds) {
      row.insert(row.end(), {Number(step.rows), step.rows ? Number(step.loops) : "",
                             Seconds(step.seconds), document::Percent(step.seconds, total)});
    }
    constexpr int kDeepest = 20;
    std::string indent;
    for (int level = 0; level < std::min(step.depth, kDeepest); ++level) indent += "· ";
    row.push_back(indent + step.name);
  }
  return {.title = report.seconds ? "Plan, run in " + Seconds(*report.seconds) : "Plan",
          .blocks = {table}};
}

Section Rewriting(const Report& report) {
  Section section{.title = report.rewrite ? "Rewrite" : "No rewrite"};
  for (const std::string& reason : report.not_rewritten)
    section.blocks.emplace_back(Paragraph{reason});
  if (!report.rewrite) return section;
  for (const std::string& change : report.rewrite->changes)
    section.blocks.emplace_back(Paragraph{change});
  if (!report.comparison) {
    section.blocks.emplace_back(Paragraph{"--check runs both, and compares their rows and times."});
  }
  section.blocks.emplace_back(document::Code{.text = report.rewrite->sql + ';', .is_flush = true});
  return section;
}

document::BarChart::Bar BarOf(const char* label, const Comparison::Run& run) {
  if (run.timed_out)
    return {label, run.seconds, "stopped after " + Seconds(run.seconds), Tone::kCritical};
  if (!run.rows) return {label, 0, "failed"};
  return {label, run.seconds, fmt::format("{}, {}", Seconds(run.seconds), Count(*run.rows, "row"))};
}

Section Checking(const Comparison& comparison) {
  Section section{.title = "Check", .badge = {"not compared", Tone::kInfo}};
  if (comparison.same_rows == true) {
    section.badge = {comparison.rounded ? "same rows, within rounding" : "same rows", Tone::kGood};
  }
  if (comparison.same_rows == false) section.badge = {"different rows", Tone::kCritical};
  auto& blocks = section.blocks;
  if (const std::optional<double> speedup = comparison.speedup()) {
    const double ratio = std::max(*speedup, 1 / *speedup);
    blocks.emplace_back(Paragraph{fmt::format(
        "The rewrite is {}{:.{}f} times {}.", comparison.original.timed_out ? "at least " : "",
        ratio, ratio < 10 ? 1 : 0, *speedup >= 1 ? "faster" : "slower")});
  }
  if (comparison.same_rows == false) {
    blocks.emplace_back(Paragraph{comparison.difference +
                                  ". Do not use the rewrite, unless the cause is an order that the "
                                  "query leaves open, as with a LIMIT among ties."});
  }
  if (comparison.original.timed_out || comparison.rewrite.timed_out) {
    blocks.emplace_back(Paragraph{"To compare the rows, allow more with --timeout."});
  }
  for (const auto& [lead, run] : {std::pair("The original failed:", comparison.original),
                                  std::pair("The rewrite failed:", comparison.rewrite)}) {
    if (!run.error.empty()) blocks.emplace_back(Paragraph{run.error, lead});
  }
  blocks.emplace_back(document::BarChart{
      .bars = {BarOf("Original", comparison.original), BarOf("Rewrite", comparison.rewrite)}});
  return section;
}

}  // namespace

document::Document Present(const Report& report) {
  document::Document page{.title = "Advice on " + report.file,
                          .subtitle = fmt::format("{} at {}", report.kind, report.database),
                          .sections = {Steps(report), Findings(report), Rewriting(report)}};
  if (report.comparison) page.sections.push_back(Checking(*report.comparison));
  std::erase_if(page.sections, [](const Section& section) { return section.blocks.empty(); });
  return page;
}

}  // namespace caravan::health::advise
