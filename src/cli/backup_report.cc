#include "cli/backup_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace caravan::cli {
namespace {

using backup::Outcome;
using backup::TableOutcome;
using Kind = TableOutcome::Kind;

const char* NameOf(Kind kind) {
  constexpr std::array kNames = {"snapshot", "changes", "unchanged", "dropped", "failed"};
  return kNames.at(static_cast<size_t>(kind));
}

/// All the tables as one, with the route of the largest.
TableOutcome Total(const Outcome& outcome) {
  TableOutcome total;
  int64_t largest = -1;
  for (const TableOutcome& table : outcome.tables) {
    if (!table.route.name.empty() && table.source_bytes > largest) {
      largest = table.source_bytes;
      total.route = table.route;
    }
    total.source_bytes += table.source_bytes;
    total.read += table.read;
    total.rows += table.rows;
    total.bytes += table.bytes;
    total.taken += table.taken;
    total.reused += table.reused;
  }
  return total;
}

Json Facts(const TableOutcome& table) {
  return {{"rows", table.rows},         {"bytes", table.bytes},
          {"read", table.read},         {"source_bytes", table.source_bytes},
          {"parts_taken", table.taken}, {"parts_reused", table.reused},
          {"route", table.route.name},  {"route_reason", table.route.reason}};
}

Json ListOf(const std::vector<Outcome::Left>& items, const char* key) {
  Json list = Json::array();
  for (const auto& [name, what] : items) list.push_back({{"name", name}, {key, what}});
  return list;
}

Json Document(const Outcome& outcome, bool dry_run, double seconds) {
  Json document = {{"version", outcome.version},
                   {"committed", outcome.committed},
                   {"store", outcome.store},
                   {"dry_run", dry_run},
                   {"seconds", seconds}};
  document.update(Facts(Total(outcome)));
  document["tables"] = document["rebased"] = Json::array();
  for (const TableOutcome& table : outcome.tables) {
    Json entry = {
        {"table", table.name.label()}, {"kind", NameOf(table.kind)}, {"reason", table.reason}};
    entry.update(Facts(table));
    document["tables"].push_back(std::move(entry));
  }
  for (const TableName& name : outcome.rebased) document["rebased"].push_back(name.label());
  document["schemas"] = outcome.schemas;
  document["not_kept"] = ListOf(outcome.not_kept, "what");
  document["failed"] = ListOf(outcome.failed, "error");
  return document;
}

std::string Line(std::string_view label, std::string text) {
  // Names and values must not be able to steer a terminal.
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return fmt::format("  {:10}{}\n", label, text);
}

std::string Describe(const TableOutcome& table, bool dry_run) {
  std::string text = table.name.label();
  if (table.kind == Kind::kSnapshot || table.kind == Kind::kChanges) {
    if (!dry_run) text += ", " + Count(table.rows, "row");
    if (dry_run && table.source_bytes > 0) text += ", about " + Bytes(table.source_bytes);
    if (table.reused > 0)
      text +=
          fmt::format(", {} of {} reused", table.reused, Count(table.reused + table.taken, "part"));
  }
  return fmt::format("{}: {}", text, table.reason);
}

std::string Summary(const Outcome& outcome, bool dry_run, double seconds) {
  const TableOutcome total = Total(outcome);
  std::string text = "A dry run: nothing was written.\n";
  if (outcome.committed) {
    text =
        fmt::format("Committed version {} of {} in {} ({}, {})\n", outcome.version, outcome.store,
                    Duration(seconds), Count(total.rows, "row"), Bytes(total.bytes));
  } else if (!dry_run) {
    text = fmt::format("Nothing to commit: {} is at version {}\n", outcome.store, outcome.version);
  }
  const auto unchanged = std::ranges::count(outcome.tables, Kind::kUnchanged, &TableOutcome::kind);
  for (const TableOutcome& table : outcome.tables) {
    if (table.kind == Kind::kUnchanged && unchanged > 1) continue;
    text += Line(NameOf(table.kind), Describe(table, dry_run));
  }
  if (unchanged > 1) text += Line("unchanged", Count(unchanged, "table"));
  for (const TableName& name : outcome.rebased) text += Line("rebased", name.label());
  for (const auto& [name, what] : outcome.not_kept)
    text += Line("not kept", fmt::format("{}: {}", name, what));
  if (!total.route.name.empty())
    text += Line("route", total.route.name + ": " + total.route.reason);
  return text;
}

}  // namespace

void PrintBackup(const Outcome& outcome, bool dry_run, double seconds, const std::string& error,
                 const std::vector<std::string>& notes, const Console& console) {
  Json document = Document(outcome, dry_run, seconds);
  if (!error.empty()) document["error"] = error;
  console.Print(Summary(outcome, dry_run, seconds), std::move(document), notes);
}

}  // namespace caravan::cli
