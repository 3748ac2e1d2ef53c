#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/archive_reports.h"
#include "cli/reports.h"

namespace caravan::cli {
namespace {

using Tables = std::span<const copy::CopiedTable>;

/// All the tables as one, with the route of the largest.
copy::CopiedTable Total(Tables tables) {
  copy::CopiedTable total{
      .route = std::ranges::max_element(tables, {}, &copy::CopiedTable::source_bytes)->route};
  for (const copy::CopiedTable& table : tables) {
    total.source_bytes += table.source_bytes;
    total.staged.rows += table.staged.rows;
    total.staged.rejected += table.staged.rejected;
    total.staged.bytes += table.staged.bytes;
  }
  return total;
}

Json Facts(const copy::CopiedTable& table) {
  return {{"rows", table.staged.rows},          {"read", table.staged.rows + table.staged.rejected},
          {"rejected", table.staged.rejected},  {"bytes", table.staged.bytes},
          {"source_bytes", table.source_bytes}, {"route", table.route.name},
          {"route_reason", table.route.reason}};
}

Json Document(Tables tables, double seconds, bool dry_run) {
  Json document = Facts(Total(tables));
  document["seconds"] = seconds;
  document["dry_run"] = dry_run;
  if (tables.front().scan) document["archive"] = ScanFacts(*tables.front().scan);
  for (const copy::CopiedTable& table : tables) {
    Json entry = {{"from", table.from}, {"to", table.to}};
    entry.update(Facts(table));
    for (const Column& column : dry_run ? table.columns : std::vector<Column>()) {
      entry["columns"].push_back({{"name", column.name}, {"type", column.type}});
    }
    document["tables"].push_back(std::move(entry));
  }
  return document;
}

std::string Subject(Tables tables) {
  return tables.size() == 1 ? fmt::format("{} to {}", tables.front().from, tables.front().to)
                            : Count(std::ssize(tables), "table");
}

std::string RouteLine(const Route& route) {
  return route.name == "files" ? "" : fmt::format("  route     {}: {}\n", route.name, route.reason);
}

std::string Plan(Tables tables) {
  std::string text = "A dry run: nothing was written.\n";
  for (const copy::CopiedTable& table : tables) {
    text += fmt::format(
        "Would copy {} to {}{}\n", table.from, table.to,
        table.source_bytes > 0 ? fmt::format(" (about {})", Bytes(table.source_bytes)) : "");
    text += RouteLine(table.route);
    if (tables.size() > 1) continue;
    for (const Column& column : table.columns) {
      text +=
          fmt::format("  column    {} {}\n", TableName{.name = column.name}.label(), column.type);
    }
  }
  return text;
}

std::string Summary(Tables tables, double seconds, const std::string& rejects) {
  const copy::CopiedTable total = Total(tables);
  const auto [rows, rejected, bytes] = total.staged;
  std::string text = fmt::format("Copied {} in {}{}\n", Subject(tables), Duration(seconds),
                                 bytes > 0 ? fmt::format(" ({})", Bytes(bytes)) : "");
  const size_t width = Count(rows + rejected).size();
  for (const copy::CopiedTable& table : tables.size() > 1 ? tables : Tables()) {
    text += fmt::format("            {:>{}}  {}{}\n", Count(table.staged.rows), width, table.from,
                        table.to == table.from ? "" : " to " + table.to);
  }
  if (rejects.empty()) {
    text += fmt::format("  written   {}\n", Count(rows, "row"));
  } else {
    text += fmt::format("  read      {}\n  written   {:>{}}\n  rejected  {:>{}}{}\n",
                        Count(rows + rejected, "row"), Count(rows), width, Count(rejected), width,
                        rejected > 0 ? "  see " + rejects : "");
  }
  return text + RouteLine(total.route);
}

}  // namespace

void PrintCopy(const copy::CopyRequest& request, Tables tables, double seconds,
               const std::vector<std::string>& notes, const Console& console) {
  console.Print(request.dry_run ? Plan(tables) : Summary(tables, seconds, request.rejects),
                Document(tables, seconds, request.dry_run), notes);
}

void PrintMirror(const store::Mirrored& mirrored, bool dry_run, double seconds,
                 const std::vector<std::string>& notes, const Console& console) {
  const std::string what = fmt::format("{} with {} ({})", Count(mirrored.versions, "version"),
                                       Count(mirrored.files, "file"), Bytes(mirrored.bytes));
  console.Print(dry_run ? fmt::format("A dry run: nothing was written.\nWould copy {}\n", what)
                        : fmt::format("Copied {} in {}\n  both sites are at version {}\n", what,
                                      Duration(seconds), mirrored.version),
                {{"version", mirrored.version},
                 {"versions", mirrored.versions},
                 {"files", mirrored.files},
                 {"bytes", mirrored.bytes},
                 {"rows", mirrored.rows},
                 {"seconds", seconds},
                 {"route", "store"},
                 {"dry_run", dry_run}},
                notes);
}

}  // namespace caravan::cli
