#include "archive/expiry.h"

#include <fmt/format.h>

#include "archive/layout.h"
#include "archive/ledger.h"
#include "archive/plans.h"
#include "archive/properties.h"
#include "archive/sweep.h"
#include "core/pump.h"

namespace caravan::archive {
namespace {

using delta::State;

/// Adds to `expiry` what the commit does.
delta::Commit Choose(const State& state, Time promised_since, Expiry& expiry) {
  // The inputs of a plan go together or not at all, since its output may be there already.
  std::map<std::string, Time> newest;
  for (const Plan& plan : PendingPlans(state)) newest[plan.output] = plan.whole.newest;

  delta::Commit commit{.operation = "DELETE",
                       .parameters = {{"predicate", fmt::format("{} < '{}'", kDayColumn,
                                                                FormatDay(expiry.keep_from))}}};
  Tally tally;
  for (const auto& [path, file] : state.files) {
    const auto facts = Facts::Of(file);
    if (!facts || facts->day >= expiry.keep_from) continue;
    RequireDay(path, facts->day);
    if (std::max(facts->newest, newest[facts->output]) >= promised_since) {
      expiry.held_rows += facts->tally.rows;
      continue;
    }
    commit.removes.push_back(delta::Removal(file, /*data_change=*/true));
    tally += facts->tally;
    expiry.days.insert(facts->day);
    expiry.bytes += file.size;
  }
  expiry.files = std::ssize(commit.removes);
  expiry.rows = tally.rows;
  Credit(Account::kExpired, tally, state, commit);
  if (!expiry.days.empty()) {
    const int64_t before = expiry.days.rbegin()->time_since_epoch().count() + 1;
    commit.txns.push_back({kExpiredBefore, std::max(before, state.txn(kExpiredBefore, before)),
                           delta::ToMillis(Now())});
  }
  return commit;
}

/// Also those that an expiry which was killed has left, and the replaced ones with the same rows.
void DeleteFiles(Archive& archive, Job& job) {
  auto listed = archive.folder().List(kClosedFolder, "");
  for (auto& file : archive.folder().List(kFreshFolder, "")) listed.push_back(std::move(file));
  archive.Refresh();
  archive.Inspect([&](const State& state) {
    std::set<std::string> outputs;
    std::set<Day> live_days;
    for (const Plan& plan : PendingPlans(state)) outputs.insert(plan.output);
    for (const auto& [path, file] : state.files)
      live_days.insert(Facts::Of(file).value_or(Facts()).day);
    std::erase_if(listed, [&](const storage::Folder::Listed& file) {
      if (state.files.contains(file.name) || outputs.contains(file.name)) return true;
      if (const auto closed = ParseClosedPath(file.name)) return !HasExpired(closed->day, state);
      const auto removal = state.removed.find(file.name);
      if (!StampOf(file.name) || removal == state.removed.end()) return true;
      // Where a day lives on, a reader may still need the files that were replaced.
      const auto day = DayOf(file.name);
      return !removal->second.data_change &&
             !(day && HasExpired(*day, state) && !live_days.contains(*day));
    });
  });
  RunSideBySide(listed.size(), job, [&](size_t i) { archive.folder().Remove(listed[i].name); });
}

}  // namespace

Expiry Expire(Archive& archive, std::chrono::microseconds keep, bool apply, Job& job) {
  const Time now = Now();
  Expiry expiry;
  archive.Update([&](const State& state) -> std::optional<delta::Commit> {
    const auto min_keep = ReadSettings(state.metadata.configuration).min_keep;
    if (keep < min_keep) {
      throw Error(fmt::format("{} was made with --min-keep {}, and --keep {} is shorter",
                              archive.folder().label(), FormatKeep(min_keep), FormatKeep(keep)),
                  fmt::format("give --keep {} or more", FormatKeep(min_keep)));
    }
    expiry = {.keep_from = std::max(std::chrono::floor<std::chrono::days>(now - keep),
                                    Day(std::chrono::January / 1 / 1))};
    delta::Commit commit =
        Choose(state, min_keep.count() > 0 ? now - min_keep : Time::max(), expiry);
    return apply && expiry.files > 0 ? std::optional(std::move(commit)) : std::nullopt;
  });
  if (!apply) return expiry;
  DeleteFiles(archive, job);
  Sweep(archive, job);
  return expiry;
}

}  // namespace caravan::archive
