#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/names.h"
#include "core/units.h"
#include "health/digest/digest.h"
#include "health/document/amounts.h"
#include "health/document/layout.h"

namespace caravan::health::digest {
namespace {

using document::BarChart;
using document::Paragraph;
using document::Percent;
using document::Seconds;
using document::Section;
using document::Shortened;
using document::Table;
using enum Table::Style;

std::string Summary(const Cost& cost) {
  std::string text = Count(cost.calls, "call");
  if (cost.seconds > 0) {
    text += fmt::format(", {} in all, {} on average", Seconds(cost.seconds),
                        Seconds(cost.mean_seconds()));
  }
  if (cost.max_seconds > 0) text += fmt::format(", {} at worst", Seconds(cost.max_seconds));
  if (cost.errors > 0) text += ", " + Count(cost.errors, "error");
  if (cost.temp_bytes > 0) text += fmt::format(", {} spilled", Bytes(cost.temp_bytes));
  return text + '.';
}

/// A bar for its time; or for its calls, where the source has no times.
BarChart::Bar BarOf(std::string label, const Cost& cost, const Cost& total) {
  if (total.seconds == 0) {
    return {std::move(label), static_cast<double>(cost.calls), Count(cost.calls, "call")};
  }
  return {std::move(label), cost.seconds,
          fmt::format("{} ({})", Seconds(cost.seconds), Percent(cost.seconds, total.seconds))};
}

Section Overview(const Report& report, const std::vector<std::string>& notes) {
  Section section{.blocks = {Paragraph{Summary(report.total)}}};
  for (const std::string& note : notes) section.blocks.emplace_back(Paragraph{note, "Note:"});
  BarChart chart{.title = "The worst shapes"};
  for (const Shape& shape : report.shapes) {
    const std::string label =
        fmt::format("{}. {}", chart.bars.size() + 1, Shortened(shape.text, 50));
    chart.bars.push_back(BarOf(label, shape.cost, report.total));
  }
  if (!chart.bars.empty()) section.blocks.emplace_back(std::move(chart));
  return section;
}

Section Storms(const Report& report) {
  if (report.catalog_clients.empty()) return {};
  Section section{.title = "Clients that query the catalog"};
  Table table{{{"User"},
               {"Application"},
               {"Host"},
               {"Database"},
               {"Queries", kNumber},
               {"A day", kNumber},
               {"Time", kNumber},
               {"Storm"}}};
  for (const CatalogClient& client : report.catalog_clients) {
    table.rows.push_back({client.user, client.application, client.host, client.database,
                          Count(client.cost.calls),
                          client.per_day ? Count(std::llround(*client.per_day)) : "",
                          Seconds(client.cost.seconds), client.is_storm ? "yes" : "no"});
    if (client.is_storm) section.badge = {"storm", document::Tone::kWarning};
  }
  section.blocks = {
      table,
      Paragraph{"These are mostly editors and reporting tools that refresh their metadata. Ask "
                "their users to turn off automatic synchronisation, or to limit it to the schemas "
                "that they work in. The busiest often sent this:"},
      document::Code{report.catalog_clients.front().example}};
  return section;
}

Section Shapes(const Report& report) {
  Section section{.title = "By shape"};
  for (size_t i = 0; i < report.shapes.size(); ++i) {
    const Shape& shape = report.shapes[i];
    std::vector<std::string> users;
    users.reserve(shape.users.size());
    for (const auto& [name, cost] : shape.users) {
      users.push_back(fmt::format("{} ({})", name, Count(cost.calls, "call")));
    }
    auto& blocks = section.blocks;
    blocks.emplace_back(document::Heading{fmt::format("{}. Shape {}", i + 1, shape.id),
                                          {shape.partial ? "partial" : ""}});
    blocks.emplace_back(document::Code{shape.text});
    blocks.emplace_back(Paragraph{Summary(shape.cost) +
                                  Clause(" From {}.", fmt::to_string(fmt::join(users, ", ")))});
    if (!shape.slowest.empty()) {
      blocks.emplace_back(Paragraph{"As it was written:"});
      blocks.emplace_back(document::Code{shape.slowest});
    }
    for (const Advice& advice : shape.advice)
      blocks.emplace_back(Paragraph{advice.text, "Advice:"});
  }
  return section;
}

Section Failures(const Report& report) {
  if (report.failing.empty()) return {};
  Table table{{{"Shape", kCode},
               {"Cancelled", kNumber},
               {"Other errors", kNumber},
               {"Last SQLSTATE"},
               {"Statement", kCode}}};
  for (const Shape& shape : report.failing) {
    table.rows.push_back({shape.id, Count(shape.cost.cancelled),
                          Count(shape.cost.errors - shape.cost.cancelled), shape.last_error,
                          Shortened(shape.text, 160)});
  }
  return {.title = "Cancelled or failed",
          .blocks = {Paragraph{"The log has no times for these calls. One that met a timeout may "
                               "be the worst of all."},
                     table}};
}

Section Users(const Report& report) {
  if (report.users.empty()) return {};
  BarChart chart{.title = "The heaviest users"};
  for (const User& user : report.users)
    chart.bars.push_back(BarOf(user.name, user.cost, report.total));
  Section section{.title = "By user", .blocks = {chart}};
  for (const User& user : report.users) {
    section.blocks.emplace_back(document::Heading{user.name});
    section.blocks.emplace_back(Paragraph{Summary(user.cost)});
    if (user.shapes.empty()) continue;
    Table table{{{"Shape", kCode}, {"Calls", kNumber}, {"Time", kNumber}, {"Statement", kCode}}};
    for (const Shape& shape : user.shapes) {
      table.rows.push_back({shape.id, Count(shape.cost.calls), Seconds(shape.cost.seconds),
                            Shortened(shape.text, 160)});
    }
    section.blocks.emplace_back(std::move(table));
    section.blocks.emplace_back(
        Paragraph{user.shapes.front().advice.front().text, "Advice on the first:"});
  }
  return section;
}

}  // namespace

document::Document Present(const Report& report, const std::vector<std::string>& notes) {
  document::Document page{
      .title = "The worst queries",
      .subtitle = fmt::format("From {}{}{}.", report.source, Clause(", {}", report.first),
                              Clause(" to {}", report.last)),
      .sections = {Overview(report, notes), Storms(report), Shapes(report), Failures(report),
                   Users(report)}};
  std::erase_if(page.sections, [](const Section& section) { return section.blocks.empty(); });
  return page;
}

}  // namespace caravan::health::digest
