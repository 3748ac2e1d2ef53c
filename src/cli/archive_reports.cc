#include "cli/archive_reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "archive/check.h"
#include "archive/expiry.h"
#include "archive/layout.h"
#include "archive/properties.h"
#include "archive/status.h"
#include "core/seconds.h"

namespace caravan::cli {
namespace {

using archive::FormatDay;

Json Facts(int partition, const archive::Position& position) {
  Json gaps = Json::array();
  for (const auto& [from, to] : position.gaps) gaps.push_back({{"from", from}, {"to", to}});
  return {{"partition", partition},
          {"first", position.first},
          {"next", position.next},
          {"gaps", std::move(gaps)}};
}

Json Facts(const archive::Status::Files& files) {
  return {{"files", files.count}, {"rows", files.rows}, {"bytes", files.bytes}};
}

std::string Describe(int64_t rows, int64_t files, int64_t bytes) {
  return fmt::format("{} in {} ({})", Count(rows, "row"), Count(files, "file"), Bytes(bytes));
}

std::string ProblemLines(const std::vector<std::string>& problems) {
  std::string text;
  for (const std::string& problem : problems) text += fmt::format("  problem   {}\n", problem);
  return text;
}

}  // namespace

void VerifyArchive(const std::string& place, RunningJob& running, Console& console) {
  Job& job = running.job();
  const archive::Checked checked =
      archive::CheckArchive(*storage::Folder::Open(place, job.stop_token()), job);
  const double seconds = running.Finish();
  Json partitions = Json::array();
  int64_t offsets = 0;
  for (const auto& [partition, position] : checked.positions) {
    partitions.push_back(Facts(partition, position));
    offsets += position.next - position.first;
  }
  const bool is_whole = checked.problems.empty();
  std::string text = fmt::format(
      "{}; checked in {}\n  offsets   {} in {}{}\n  kept      {}\n",
      is_whole ? "The archive is whole"
               : "The archive has " + Count(std::ssize(checked.problems), "problem"),
      Duration(seconds), Count(offsets), Count(std::ssize(checked.positions), "partition"),
      is_whole ? ", with no gap or overlap" : "",
      Describe(checked.rows, checked.files, checked.bytes));
  if (checked.expired_rows > 0)
    text += fmt::format("  expired   {}\n", Count(checked.expired_rows, "row"));
  console.Print(text + ProblemLines(checked.problems),
                {{"ok", is_whole},
                 {"problems", checked.problems},
                 {"rows", checked.rows},
                 {"files", checked.files},
                 {"bytes", checked.bytes},
                 {"expired_rows", checked.expired_rows},
                 {"partitions", std::move(partitions)},
                 {"seconds", seconds}},
                job.notes());
  if (!is_whole) console.ReportProblems();
}

void ShowArchiveStatus(const std::string& place, const ArchiveStatusOptions& options,
                       RunningJob& running, Console& console) {
  Job& job = running.job();
  const auto folder = storage::Folder::Open(place, job.stop_token());
  archive::Status status = archive::ReadStatus(*archive::Archive::Require(*folder), options.source,
                                               options.kafka_config, job);
  running.Finish();

  constexpr std::string_view kLine = "  {:>9}  {:>15}  {:>15}  {:>13}  {:>8}\n";
  std::string table = fmt::format(kLine, "partition", "next offset", "end", "lag", "behind");
  Json partitions = Json::array();
  int64_t lag = 0;
  std::chrono::microseconds delay(0);
  for (const auto& [number, partition] : status.partitions) {
    const archive::Position& position = partition.position;
    table +=
        fmt::format(kLine, number, Count(position.next), Count(position.end), Count(partition.lag),
                    partition.delay.count() > 0 ? Duration(Seconds(partition.delay)) : "-");
    for (const auto& [from, to] : position.gaps)
      table += fmt::format("{:13}offsets {} to {} were lost\n", "", from, to - 1);
    partitions.push_back(Facts(number, position));
    partitions.back().update(
        {{"end", position.end}, {"lag", partition.lag}, {"lag_seconds", Seconds(partition.delay)}});
    lag += partition.lag;
    delay = std::max(delay, partition.delay);
  }
  if (options.max_lag && delay > *options.max_lag) {
    status.problems.push_back(
        fmt::format("it is {} behind, which is more than --max-lag", Duration(Seconds(delay))));
  }

  const archive::Settings& settings = status.settings;
  std::string text = fmt::format(
      "An archive of {}, at version {}\n  closed    {}\n  fresh     {}\n", settings.topic,
      status.version, Describe(status.closed.rows, status.closed.count, status.closed.bytes),
      Describe(status.fresh.rows, status.fresh.count, status.fresh.bytes));
  Json days;
  if (status.days) {
    days = {{"first", FormatDay(status.days->first)}, {"last", FormatDay(status.days->second)}};
    text += fmt::format("  days      {} to {}\n", FormatDay(status.days->first),
                        FormatDay(status.days->second));
  }
  if (settings.min_keep.count() > 0)
    text += fmt::format("  min keep  {}\n", archive::FormatKeep(settings.min_keep));
  text += fmt::format("  lag       {}\n{}{}", Count(lag, "offset"), table,
                      ProblemLines(status.problems));
  console.Print(text,
                {{"ok", status.problems.empty()},
                 {"problems", status.problems},
                 {"topic", settings.topic},
                 {"version", status.version},
                 {"lag", lag},
                 {"lag_seconds", Seconds(delay)},
                 {"asked_kafka", status.asked_kafka},
                 {"rows", status.closed.rows + status.fresh.rows},
                 {"closed", Facts(status.closed)},
                 {"fresh", Facts(status.fresh)},
                 {"days", std::move(days)},
                 {"min_keep_seconds", Seconds(settings.min_keep)},
                 {"partitions", std::move(partitions)}},
                job.notes());
  if (!status.problems.empty()) console.ReportProblems();
}

void ExpireArchive(const std::string& place, std::chrono::microseconds keep, bool apply,
                   RunningJob& running, Console& console) {
  Job& job = running.job();
  const auto folder = storage::Folder::Open(place, job.stop_token());
  const archive::Expiry expiry =
      archive::Expire(*archive::Archive::Require(*folder), keep, apply, job);
  running.Finish();
  std::string text = fmt::format("{} {}\n", apply ? "Deleted" : "Would delete",
                                 Describe(expiry.rows, expiry.files, expiry.bytes));
  if (!expiry.days.empty()) {
    text += fmt::format("  days      {} to {}\n", FormatDay(*expiry.days.begin()),
                        FormatDay(*expiry.days.rbegin()));
  }
  text += fmt::format("  kept      from {} on\n", FormatDay(expiry.keep_from));
  if (expiry.held_rows > 0) {
    text += fmt::format("  held      {} of earlier days, which came too lately for --min-keep\n",
                        Count(expiry.held_rows, "row"));
  }
  if (!apply) text += "Nothing was deleted; --apply does it.\n";
  Json days = Json::array();
  for (const archive::Day day : expiry.days) days.push_back(FormatDay(day));
  console.Print(text,
                {{"applied", apply},
                 {"keep_from", FormatDay(expiry.keep_from)},
                 {"days", std::move(days)},
                 {"rows", expiry.rows},
                 {"files", expiry.files},
                 {"bytes", expiry.bytes},
                 {"held_rows", expiry.held_rows}},
                job.notes());
}

Json ScanFacts(const archive::Scan& scan) {
  return {{"files", scan.files},
          {"files_opened", scan.files_opened.load()},
          {"files_skipped", scan.files - scan.files_read},
          {"row_groups", scan.groups.load()},
          {"row_groups_skipped", scan.groups - scan.groups_read},
          {"bytes", scan.bytes},
          {"bytes_read", scan.bytes_read.load()}};
}

}  // namespace caravan::cli
