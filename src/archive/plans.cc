#include "archive/plans.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "archive/layout.h"

namespace caravan::archive {
namespace {

/// Bounds the temporary file, where values compress very well.
constexpr int64_t kMostPlainBytes = int64_t{4} << 30;
constexpr size_t kMostInputs = 2000;
/// So many small files of one day become one; fewer while many days have some.
constexpr size_t kMostToMerge = 50;
constexpr size_t kFewestToMerge = 4;
constexpr size_t kBearableSmallFiles = 4000;

struct Candidate {
  const delta::Add* file;
  Facts facts;
};

Plan PlanOf(std::span<const Candidate> inputs, std::string output) {
  Plan plan{std::move(output)};
  for (const auto& [file, facts] : inputs) plan.Add(*file, facts);
  return plan;
}

/// How many of the first files fill a sealed one; 0 if all of them do not.
size_t CountEnough(std::span<const Candidate> files, int64_t seal_bytes, int columns) {
  int64_t bytes = 0;
  int64_t plain_bytes = 0;
  for (size_t count = 1; count <= files.size(); ++count) {
    bytes += files[count - 1].file->size;
    plain_bytes += files[count - 1].facts.PaddedBytes(columns);
    if (bytes >= seal_bytes || plain_bytes >= kMostPlainBytes || count == kMostInputs) return count;
  }
  return 0;
}

}  // namespace

void Plan::Add(const delta::Add& input, const Facts& facts) {
  if (inputs.empty())
    whole = {.day = facts.day, .waiting_since = facts.waiting_since, .planned = facts.planned};
  inputs.push_back(input);
  bytes += input.size;
  whole.tally += facts.tally;
  whole.waiting_since = std::min(whole.waiting_since, facts.waiting_since);
  whole.newest = std::max(whole.newest, facts.newest);
  whole.merges = std::max(whole.merges, facts.merges);
}

Plan Plan::Without(const std::set<std::string>& paths) const {
  Plan rest{output};
  for (const delta::Add& input : inputs) {
    if (!paths.contains(input.path)) rest.Add(input, Facts::Of(input).value());
  }
  return rest;
}

int64_t Plan::PaddedBytes(int width) const {
  int64_t sum = 0;
  for (const delta::Add& input : inputs) sum += Facts::Of(input).value().PaddedBytes(width);
  return sum;
}

bool Plan::IsPending(const delta::State& state) const {
  return std::ranges::all_of(inputs, [&](const delta::Add& input) {
    const auto found = state.files.find(input.path);
    return found != state.files.end() &&
           Facts::Of(found->second).value_or(Facts()).output == output;
  });
}

void ForEachFresh(const delta::State& state,
                  const std::function<void(const delta::Add&, const Facts&)>& visit) {
  for (auto it = state.files.lower_bound(kFreshFolder);
       it != state.files.end() && it->first.starts_with(kFreshFolder); ++it) {
    if (const auto facts = Facts::Of(it->second)) visit(it->second, *facts);
  }
}

std::vector<Plan> PendingPlans(const delta::State& state) {
  std::map<std::string, Plan> by_output;
  ForEachFresh(state, [&](const delta::Add& file, const Facts& facts) {
    if (!StampOf(facts.output) && !ParseClosedPath(facts.output)) return;
    by_output.try_emplace(facts.output, Plan{facts.output}).first->second.Add(file, facts);
  });
  std::vector<Plan> plans;
  for (Plan& plan : by_output | std::views::values) {
    std::ranges::stable_sort(plan.inputs, {}, [](const delta::Add& input) {
      return Facts::Of(input).value().waiting_since;
    });
    plans.push_back(std::move(plan));
  }
  return plans;
}

std::vector<Plan> DuePlans(const delta::State& state, int64_t seal_bytes, Time deadline,
                           int columns) {
  std::map<Day, std::vector<Candidate>> days;
  ForEachFresh(state, [&](const delta::Add& file, const Facts& facts) {
    if (facts.output.empty()) days[facts.day].push_back({&file, facts});
  });
  std::vector<Plan> plans;
  for (auto& [day, files] : days) {
    std::ranges::stable_sort(files, {},
                             [](const Candidate& file) { return file.facts.waiting_since; });
    std::span<const Candidate> left = files;
    while (!left.empty()) {
      size_t count = CountEnough(left, seal_bytes, columns);
      if (count == 0 && left.front().facts.waiting_since <= deadline) count = left.size();
      if (count == 0) break;
      plans.push_back(PlanOf(left.first(count), ClosedPath(day, columns)));
      left = left.subspan(count);
    }
    // Only files that have been merged equally often, so that a row is rewritten just a few times.
    std::map<int, std::vector<Candidate>> small;
    for (const Candidate& file : left) {
      if (file.file->size < seal_bytes / 256) small[file.facts.merges].push_back(file);
    }
    for (const auto& alike : small | std::views::values) {
      if (alike.size() <
          std::clamp(kBearableSmallFiles / days.size(), kFewestToMerge, kMostToMerge))
        continue;
      plans.push_back(PlanOf(alike, FreshPath(day, Now())));
    }
  }
  return plans;
}

delta::Commit Announce(const std::vector<Plan>& plans) {
  delta::Commit commit{.operation = "PLAN"};
  for (const Plan& plan : plans) {
    for (const delta::Add& input : plan.inputs) {
      Facts facts = Facts::Of(input).value();
      facts.output = plan.output;
      facts.planned = Now();
      facts.WriteTo(commit.adds.emplace_back(input));
      commit.adds.back().data_change = false;
    }
  }
  return commit;
}

}  // namespace caravan::archive
