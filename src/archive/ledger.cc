#include "archive/ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace caravan::archive {
namespace {

constexpr std::string_view kPartitions = "caravan.partition.";

std::string AppOf(int partition, std::string_view what) {
  return fmt::format("{}{}.{}", kPartitions, partition, what);
}

std::string AppOf(Account account, std::string_view what) {
  return fmt::format("caravan.{}.{}", account == Account::kArchived ? "archived" : "expired", what);
}

/// Takes a number, and the character after it, off the front.
int64_t TakeNumber(std::string_view& text) {
  int64_t number = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return number;
}

}  // namespace

Positions ReadPositions(const delta::State& state) {
  Positions positions;
  for (const auto& [app, txn] : state.txns) {
    if (!app.starts_with(kPartitions)) continue;
    std::string_view what = std::string_view(app).substr(kPartitions.size());
    Position& position = positions[static_cast<int>(TakeNumber(what))];
    if (what == "first") position.first = txn.version;
    if (what == "epoch") position.epoch = static_cast<int>(txn.version);
    if ((what == "behind" || what == "next") &&
        __builtin_add_overflow(position.end, txn.version, &position.end)) {
      throw delta::Damage(fmt::format("the log's {} is out of range", Excerpt(app)));
    }
    if (what == "next") {
      position.next = txn.version;
      position.as_of = delta::FromMillis(txn.updated);
    }
    if (what.starts_with("gap.")) {
      what.remove_prefix(4);
      position.gaps.push_back({TakeNumber(what), txn.version});
      std::ranges::sort(position.gaps, {}, &Gap::from);
    }
  }
  return positions;
}

bool Record(const Advance& advance, const delta::State& state, delta::Commit& commit) {
  const int64_t resumed = advance.lost_until.value_or(advance.from);
  if (advance.from < 0 || resumed < advance.from || advance.to < resumed) {
    throw std::logic_error("an archive's offsets cannot go back");
  }
  const std::string next = AppOf(advance.partition, "next");
  if (state.txn(next, advance.from) != advance.from) return false;

  const auto set = [&](std::string_view what, int64_t value, int64_t if_absent) {
    const std::string app = AppOf(advance.partition, what);
    if (state.txn(app, if_absent) != value)
      commit.txns.push_back({app, value, delta::ToMillis(Now())});
  };
  if (!state.txns.contains(next)) set("first", advance.from, -1);
  if (resumed > advance.from) set(fmt::format("gap.{}", advance.from), resumed, -1);
  set("epoch", advance.epoch, -1);
  set("behind", std::max<int64_t>(advance.end - advance.to, 0), 0);
  commit.txns.push_back({next, advance.to, delta::ToMillis(advance.as_of)});
  commit.parameters["offsets"] +=
      fmt::format("{}:{}-{} ", advance.partition, advance.from, advance.to);
  return true;
}

std::map<int, Gap> ReadSteps(const delta::Commit& commit) {
  std::map<int, Gap> steps;
  const auto found = commit.parameters.find("offsets");
  if (found == commit.parameters.end()) return steps;
  for (std::string_view text = found->second; !text.empty();) {
    const auto partition = static_cast<int>(TakeNumber(text));
    steps[partition] = {TakeNumber(text), TakeNumber(text)};
  }
  return steps;
}

Tally ReadAccount(Account account, const delta::State& state) {
  return {state.txn(AppOf(account, "rows")), state.txn(AppOf(account, "digest"))};
}

void Credit(Account account, Tally tally, const delta::State& state, delta::Commit& commit) {
  if (tally.rows == 0) return;
  tally += ReadAccount(account, state);
  commit.txns.push_back({AppOf(account, "rows"), tally.rows, delta::ToMillis(Now())});
  commit.txns.push_back({AppOf(account, "digest"), tally.digest, delta::ToMillis(Now())});
}

}  // namespace caravan::archive
