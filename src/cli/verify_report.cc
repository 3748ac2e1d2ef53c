#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/reports.h"
#include "core/error.h"

namespace caravan::cli {
namespace {

using copy::Comparison;
using copy::Sample;

std::string Show(const copy::Value& value) { return value ? Excerpt(*value) : "NULL"; }
Json ToJson(const copy::Value& value) { return value ? Json(*value) : Json(); }

std::string Line(const Sample& sample) {
  std::vector<std::string> key;
  key.reserve(sample.key.size());
  for (const auto& [column, value] : sample.key) {
    key.push_back(fmt::format("{} = {}", column, Show(value)));
  }
  std::vector<std::string> facts;
  const auto [a, b] = sample.rows;
  if (a == 0 || b == 0) {
    facts.emplace_back(a == 0 ? "only in B" : "only in A");
  } else if (a != b) {
    facts.push_back(fmt::format("{} in A, {} in B", Count(a, "row"), b));
  }
  for (const auto& [column, values] : sample.cells) {
    facts.push_back(
        fmt::format("{} is {} in A, {} in B", column, Show(values[0]), Show(values[1])));
  }
  return fmt::format("  {}: {}\n", fmt::join(key, ", "), fmt::join(facts, "; "));
}

std::string Text(const Comparison& comparison) {
  const auto& [a, b] = comparison.labels;
  if (a.empty() || b.empty()) {
    return fmt::format("Different: {} is only in {}\n", a + b, a.empty() ? "B" : "A");
  }
  const std::string pair = a == b ? a : fmt::format("{} and {}", a, b);
  if (comparison.equal()) {
    return fmt::format("Equal: {}, {}\n", pair, Count(comparison.rows[0], "row"));
  }

  std::string text = fmt::format("Different: {}, {} in A and {} in B\n", pair,
                                 Count(comparison.rows[0], "row"), Count(comparison.rows[1]));
  text += Clause("  columns only in A: {}\n", QuoteNames(comparison.lone_columns[0]));
  text += Clause("  columns only in B: {}\n", QuoteNames(comparison.lone_columns[1]));
  if (comparison.same_rows) return text + "  the other columns are equal\n";
  for (const Sample& sample : comparison.samples) text += Line(sample);
  return comparison.samples.empty() ? text + "  --key shows rows that differ\n" : text;
}

Json Facts(const Sample& sample) {
  Json facts = {{"key", Json::object()},
                {"rows_a", sample.rows[0]},
                {"rows_b", sample.rows[1]},
                {"columns", Json::object()}};
  for (const auto& [column, value] : sample.key) facts["key"][column] = ToJson(value);
  for (const auto& [column, values] : sample.cells) {
    facts["columns"][column] = {{"a", ToJson(values[0])}, {"b", ToJson(values[1])}};
  }
  return facts;
}

Json Facts(const Comparison& comparison) {
  const auto label = [&](size_t side) {
    return comparison.labels[side].empty() ? Json() : Json(comparison.labels[side]);
  };
  Json facts = {{"a", label(0)},
                {"b", label(1)},
                {"equal", comparison.equal()},
                {"rows_a", comparison.rows[0]},
                {"rows_b", comparison.rows[1]},
                {"hashed_on_servers", comparison.on_servers},
                {"columns_only_in_a", comparison.lone_columns[0]},
                {"columns_only_in_b", comparison.lone_columns[1]},
                {"samples", Json::array()}};
  for (const Sample& sample : comparison.samples) facts["samples"].push_back(Facts(sample));
  return facts;
}

}  // namespace

void PrintVerify(std::span<const Comparison> comparisons, double seconds,
                 const std::vector<std::string>& notes, const Console& console) {
  const auto different = std::ranges::count(comparisons, false, &Comparison::equal);
  std::string text;
  Json document = {{"equal", different == 0}, {"seconds", seconds}};
  for (const Comparison& comparison : comparisons) {
    text += Text(comparison);
    document["tables"].push_back(Facts(comparison));
  }
  if (comparisons.size() > 1) {
    text +=
        fmt::format("{} of {} differ\n", Count(different), Count(std::ssize(comparisons), "table"));
  }
  console.Print(text, std::move(document), notes);
}

void PrintCheck(const store::Checked& checked, double seconds,
                const std::vector<std::string>& notes, const Console& console) {
  std::string text;
  for (const std::string& problem : checked.problems) text += problem + '\n';
  text += fmt::format("{}: {} of {}, {} ({}) with {}, in {}\n",
                      checked.problems.empty() ? "The store is whole"
                                               : Count(std::ssize(checked.problems), "problem"),
                      Count(checked.versions, "version"), Count(checked.tables, "table"),
                      Count(checked.files, "file"), Bytes(checked.bytes),
                      Count(checked.rows, "row"), Duration(seconds));
  console.Print(text,
                {{"whole", checked.problems.empty()},
                 {"problems", checked.problems},
                 {"versions", checked.versions},
                 {"tables", checked.tables},
                 {"files", checked.files},
                 {"bytes", checked.bytes},
                 {"rows", checked.rows},
                 {"seconds", seconds}},
                notes);
}

}  // namespace caravan::cli
