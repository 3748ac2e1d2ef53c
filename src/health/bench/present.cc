#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/units.h"
#include "health/bench/bench.h"
#include "health/document/amounts.h"

namespace caravan::health::bench {
namespace {

using document::BarChart;
using document::Section;
using document::Table;
using document::Tone;
using Status = Outcome::Status;
using enum Table::Style;

std::string Cell(const Outcome& outcome, double timeout) {
  if (outcome.is_done()) return document::Seconds(outcome.seconds());
  return outcome.status == Status::kFailed ? "failed" : "over " + document::Seconds(timeout);
}

std::string Verdict(const Query& query) {
  if (query.answers() < 2) return "not compared";
  if (!query.difference.empty()) return "DIFFERENT";
  return query.rounded ? "same, within rounding" : "same";
}

/// Times are summed over the queries that every database answered, or failing would pay.
Section Totals(const Report& report) {
  Table table{{{"Database"},
               {"Answered", kNumber},
               {"Failed", kNumber},
               {"Timed out", kNumber},
               {"Total", kNumber},
               {"Geometric mean", kNumber},
               {"Address"}}};
  const auto is_common = [](const Query& query) {
    return query.answers() == std::ssize(query.outcomes);
  };
  const int64_t common = std::ranges::count_if(report.queries, is_common);
  for (size_t i = 0; i < report.databases.size(); ++i) {
    const auto count = [&](Status status) {
      return Count(std::ranges::count(report.queries, status,
                                      [&](const Query& each) { return each.outcomes[i].status; }));
    };
    double total = 0;
    double logarithms = 0;
    for (const Query& query : report.queries) {
      if (!is_common(query)) continue;
      total += query.outcomes[i].seconds();
      logarithms += std::log(query.outcomes[i].seconds());
    }
    const auto time = [&](double seconds) { return common > 0 ? document::Seconds(seconds) : ""; };
    table.rows.push_back({report.databases[i].name, count(Status::kDone), count(Status::kFailed),
                          count(Status::kTimedOut), time(total),
                          time(std::exp(logarithms / static_cast<double>(common))),
                          report.databases[i].label});
  }
  Section section{.blocks = {table}};
  if (common < std::ssize(report.queries) && report.databases.size() > 1) {
    section.blocks.emplace_back(document::Paragraph{
        fmt::format("Totals and means cover the queries that all answered: {} of {}.", common,
                    report.queries.size())});
  }
  return section;
}

Section Times(const Report& report) {
  const bool compares = report.databases.size() > 1;
  Table table{{{"Query"}}};
  BarChart chart{.title = "Time", .logarithmic = true};
  for (const Report::Database& database : report.databases) {
    table.columns.push_back({database.name, kNumber});
    if (compares) chart.series.push_back(database.name);
  }
  table.columns.push_back({"Rows", kNumber});
  if (compares) table.columns.push_back({"Results"});
  for (const Query& query : report.queries) {
    std::vector<std::string>& row = table.rows.emplace_back(1, query.name);
    for (const Outcome& outcome : query.outcomes) {
      const bool timed_out = outcome.status == Status::kTimedOut;
      const double seconds = outcome.is_done() ? outcome.seconds() : 0;
      row.push_back(Cell(outcome, report.timeout));
      chart.bars.push_back({query.name, timed_out ? report.timeout : seconds, row.back(),
                            timed_out ? Tone::kCritical : Tone::kPlain, row.size() - 2});
    }
    const auto answer = std::ranges::find_if(query.outcomes, &Outcome::is_done);
    row.push_back(answer == query.outcomes.end() ? "" : Count(answer->rows));
    if (compares) row.push_back(Verdict(query));
  }
  return {.title = "Queries", .blocks = {table, chart}};
}

Section Problems(const Report& report) {
  Section section{.title = "Problems"};
  for (const Query& query : report.queries) {
    if (!query.difference.empty()) {
      section.blocks.emplace_back(document::Paragraph{query.difference, query.name + ":"});
    }
    for (size_t i = 0; i < query.outcomes.size(); ++i) {
      if (query.outcomes[i].status != Status::kFailed) continue;
      section.blocks.emplace_back(document::Paragraph{
          query.outcomes[i].error, fmt::format("{} on {}:", query.name, report.databases[i].name)});
    }
  }
  return section;
}

Section Plans(const Report& report) {
  Section section{.title = "Plans"};
  for (const Query& query : report.queries) {
    for (size_t i = 0; i < query.outcomes.size(); ++i) {
      if (query.outcomes[i].plan.empty()) continue;
      section.blocks.emplace_back(
          document::Heading{fmt::format("{} on {}", query.name, report.databases[i].name)});
      section.blocks.emplace_back(document::Code{query.outcomes[i].plan, "text"});
    }
  }
  return section;
}

}  // namespace

document::Document Present(const Report& report, bool with_plans) {
  const size_t queries = report.queries.size();
  document::Document page{
      .title = fmt::format("{} {} on {}", queries, queries == 1 ? "query" : "queries",
                           Count(std::ssize(report.databases), "database")),
      .subtitle = fmt::format(
          "{}, with {}.",
          report.runs == 1 ? "One run" : fmt::format("Medians of {} runs", report.runs),
          report.timeout > 0 ? "a timeout of " + document::Seconds(report.timeout) : "no timeout"),
      .sections = {Totals(report), Problems(report), Times(report)}};
  if (with_plans) page.sections.push_back(Plans(report));
  std::erase_if(page.sections, [](const Section& section) { return section.blocks.empty(); });
  return page;
}

}  // namespace caravan::health::bench
