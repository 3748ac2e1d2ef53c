#include "store/history.h"

#include <algorithm>
#include <ranges>

#include "store/log.h"
#include "store/moment.h"

namespace caravan::store {

State Moment::In(const Store& store) const {
  return store.Published(
      store.StateAt(time ? store.VersionAt(*time) : version.value_or(store.state().version)));
}

std::vector<Commit> ListCommits(const Store& store, const std::vector<std::string>& tables,
                                const std::vector<std::string>& excluded, size_t most) {
  const State& state = store.state();
  std::vector<Commit> commits;
  if (tables.empty() && excluded.empty()) {
    for (Version version = state.version;
         version >= std::max<Version>(state.floor, 1) && commits.size() < most; --version) {
      commits.push_back(*store.log().Read(version));
    }
    std::ranges::reverse(commits);
    return commits;
  }

  std::map<Version, std::vector<Entry>> entries;
  for (const Head& head : Choose(state, tables, excluded)) {
    std::optional<Entry> entry = store.EntryOf(state.tables.at(head.table));
    for (size_t count = 0; entry && count < most; ++count) {
      entry = store.FindEntry(head.table, entries[entry->version].emplace_back(*entry).parent);
    }
  }
  for (auto& [version, own] :
       entries | std::views::drop(entries.size() - std::min(most, entries.size()))) {
    const std::string command = version >= state.floor ? store.log().Read(version)->command : "";
    commits.push_back(
        {.command = command, .entries = own, .version = version, .time = own.front().time});
  }
  return commits;
}

}  // namespace caravan::store
