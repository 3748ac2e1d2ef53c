#include "cli/replicate_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

namespace caravan::cli {
namespace {

using replicate::ReplicateReport;

std::vector<std::string> ListFailures(const ReplicateReport::Target& target) {
  std::vector<std::string> failures;
  if (!target.error.empty()) failures.push_back(target.error);
  for (const follow::Standing& table : target.tables) {
    using enum follow::Standing::Condition;
    if (table.condition != kFailed && table.condition != kHeld) continue;
    failures.push_back(fmt::format("{}: {}", table.table, table.problem));
  }
  return failures;
}

template <typename Names>
std::vector<std::string> Labels(const Names& names) {
  std::vector<std::string> labels;
  labels.reserve(names.size());
  for (const TableName& name : names) labels.push_back(name.label());
  return labels;
}

std::string Summarise(const ReplicateReport& report, const ReplicateOutcome& outcome,
                      double seconds) {
  std::string text;
  if (report.has_begun) {
    text = fmt::format("Replicated {} into {} for {}\n  copied    {}\n  captured  {}\n",
                       outcome.source, report.store, Duration(seconds),
                       Count(report.totals.copied, "row"), Count(report.totals.changes, "change"));
  } else if (!report.plan.stream.empty()) {
    text = fmt::format("Would replicate {} into {}\n", outcome.source, report.store);
    for (const TableName& table : report.plan.tables)
      text += fmt::format("  table     {}\n", table.label());
    for (const std::string& step : report.plan.steps) text += fmt::format("  source    {}\n", step);
  }
  for (const auto& target : report.targets) text += fmt::format("  target    {}\n", target.label);
  if (outcome.dropped && outcome.dropped->empty()) return text + "There was nothing to drop\n";
  if (outcome.dropped) {
    text += fmt::format("{} {}\n", outcome.dry_run ? "Would drop" : "Dropped",
                        fmt::join(*outcome.dropped, " and "));
  }
  return text;
}

}  // namespace

bool HasSucceeded(const ReplicateReport& report) {
  return std::ranges::all_of(report.targets,
                             [](const auto& target) { return ListFailures(target).empty(); });
}

std::string DescribeSlot(const std::string& slot, const std::string& store) {
  return fmt::format(
      "the slot {} remains, and the source keeps its log for it until you run this again, or\n"
      "caravan replicate SOURCE --store {} --drop",
      slot, store);
}

void PrintReplicate(const ReplicateReport& report, const ReplicateOutcome& outcome, double seconds,
                    std::vector<std::string> notes, Console& console) {
  const bool keeps_slot = report.has_begun && !outcome.slot.empty() && !outcome.dropped;
  const std::string aftermath = keeps_slot ? DescribeSlot(outcome.slot, report.store) : "";
  Json targets = Json::array();
  std::vector<std::string> failures;
  for (const auto& target : report.targets) {
    targets.push_back({{"target", target.label}});
    for (const std::string& failure : ListFailures(target)) {
      failures.push_back(fmt::format("{} is behind: {}", target.label, failure));
    }
  }
  if (!failures.empty()) {
    console.SetAftermath(aftermath);
    throw Error(fmt::to_string(fmt::join(failures, "\n")),
                "the store has the changes, and keeps them");
  }
  if (!outcome.left_out.empty()) {
    console.ReportProblems();
    notes.push_back(fmt::format("not captured: {}", fmt::join(Labels(outcome.left_out), ", ")));
  }
  if (keeps_slot) notes.push_back(aftermath);

  Json document{{"source", outcome.source},
                {"store", report.store},
                {"dry_run", outcome.dry_run},
                {"tables", Labels(report.plan.tables)},
                {"steps", report.plan.steps},
                {"version", report.version},
                {"rows", report.totals.copied},
                {"changes", report.totals.changes},
                {"batches", report.totals.batches},
                {"seconds", seconds},
                {"targets", targets}};
  if (!outcome.slot.empty()) {
    document["slot"] = outcome.slot;
    document["publication"] = outcome.publication;
    document["left_out"] = Labels(outcome.left_out);
    document["dropped"] = outcome.dropped.value_or(std::vector<std::string>());
  }
  console.Print(Summarise(report, outcome, seconds), std::move(document), notes);
}

}  // namespace caravan::cli
