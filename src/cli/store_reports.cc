#include "cli/store_reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace caravan::cli {
namespace {

using store::Entry;

std::string KindOf(const Entry& entry) {
  if (entry.kind == Entry::Kind::kSnapshot) return "snapshot";
  return entry.kind == Entry::Kind::kChanges ? "changes" : "dropped";
}

struct Size {
  int64_t rows = 0;
  int64_t bytes = 0;

  Size& Add(const Entry& entry) {
    for (const store::File& file : entry.files()) {
      rows += file.rows;
      bytes += file.bytes;
    }
    return *this;
  }
};

Json Facts(const Entry& entry) {
  const Size size = Size().Add(entry);
  Json facts = {{"table", entry.name.label()}, {"kind", KindOf(entry)},
                {"version", entry.version},    {"rows", size.rows},
                {"bytes", size.bytes},         {"producer", entry.producer}};
  if (entry.diff && !entry.diff->value.empty()) facts["diff_value"] = entry.diff->value;
  return facts;
}

std::string Contents(const store::Commit& commit) {
  const auto entries = commit.all_entries();
  if (commit.floor > 0) return fmt::format("keeps versions from {}", commit.floor);
  if (entries.empty()) return "no table changed";
  if (entries.size() > 1) return Count(std::ssize(entries), "table");
  return fmt::format("{} ({})", entries.front()->name.label(), KindOf(*entries.front()));
}

}  // namespace

void PrintVersions(const store::State& state, std::span<const store::Commit> commits,
                   bool may_be_more, const Console& console) {
  constexpr std::string_view kLine = "{:>8}  {:19}  {:9}  {:>15}  {:>10}  {}\n";
  std::string text = fmt::format(kLine, "version", "time (UTC)", "by", "rows", "size", "what");
  Json versions = Json::array();
  for (const store::Commit& commit : commits) {
    Size size;
    Json tables = Json::array();
    for (const Entry* entry : commit.all_entries()) {
      size.Add(*entry);
      tables.push_back(Facts(*entry));
    }
    const std::string time = FormatTime(commit.time);
    const bool has_expired = commit.version < state.floor;
    text += fmt::format(kLine, commit.version, time.substr(0, 10) + ' ' + time.substr(11, 8),
                        commit.command, Count(size.rows), Bytes(size.bytes),
                        Contents(commit) + (has_expired ? ", kept as part of later versions" : ""));
    versions.push_back({{"version", commit.version},
                        {"time", time},
                        {"command", commit.command},
                        {"expired", has_expired},
                        {"rows", size.rows},
                        {"bytes", size.bytes},
                        {"tables", std::move(tables)}});
  }
  const store::Version oldest = std::min(std::max<store::Version>(state.floor, 1), state.version);
  std::vector<std::string> notes;
  if (may_be_more && commits.front().version > oldest)
    notes.emplace_back("--last N lists earlier ones too");
  console.Print(text,
                {{"latest", state.version}, {"oldest", oldest}, {"versions", std::move(versions)}},
                notes);
}

void PrintRebase(std::span<const store::Head> heads, store::Version version, bool dry_run,
                 double seconds, const Console& console) {
  const std::string count = Count(std::ssize(heads), "table");
  std::string text = dry_run
                         ? fmt::format("A dry run: nothing was written.\nWould rebase {}\n", count)
                         : fmt::format("Rebased {} in {}\n", count, Duration(seconds));
  Json tables = Json::array();
  for (const store::Head& head : heads) {
    text += fmt::format("  {}: {} of changes, up to version {}\n", head.name.label(),
                        Count(head.links, "set"), head.version);
    tables.push_back(
        {{"table", head.name.label()}, {"links", head.links}, {"version", head.version}});
  }
  console.Print(text,
                {{"version", version},
                 {"tables", std::move(tables)},
                 {"seconds", seconds},
                 {"dry_run", dry_run}},
                {});
}

void PrintExpiry(const store::Expiry& expiry, const store::ExpiryOptions& options,
                 const std::vector<std::string>& notes, const Console& console) {
  std::string text =
      fmt::format("{} {} and {} ({})\n  kept      from version {} on\n",
                  options.apply ? "Deleted" : "Would delete", Count(expiry.versions, "version"),
                  Count(expiry.files, "file"), Bytes(expiry.bytes), expiry.floor);
  for (const std::string& holder : expiry.held_by) text += fmt::format("  held by   {}\n", holder);
  for (const std::string& target : options.forget) text += fmt::format("  forget    {}\n", target);
  Json purged = Json::array();
  for (const TableName& table : expiry.purged) {
    text += fmt::format("  give up   {}, which was dropped\n", table.label());
    purged.push_back(table.label());
  }
  if (!options.apply) text += "Nothing was deleted; --apply does it.\n";
  console.Print(text,
                {{"applied", options.apply},
                 {"floor", expiry.floor},
                 {"versions", expiry.versions},
                 {"files", expiry.files},
                 {"bytes", expiry.bytes},
                 {"held_by", expiry.held_by},
                 {"forgotten", options.forget},
                 {"dropped_tables", std::move(purged)}},
                notes);
}

}  // namespace caravan::cli
