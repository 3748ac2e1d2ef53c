#include "store/state.h"

#include <fmt/format.h>

#include <algorithm>

namespace caravan::store {
namespace {

void Advance(Head& head, const Entry& entry, Version version) {
  head.table = entry.table;
  head.name = entry.name;
  head.producer = entry.producer;
  head.stream = entry.stream;
  head.dropped = entry.kind == Entry::Kind::kDropped;
  head.last_alive = head.dropped ? head.alive().version : 0;
  head.version = version;
  if (entry.kind == Entry::Kind::kChanges) ++head.links;
  if (entry.kind != Entry::Kind::kSnapshot) return;
  head.base = head.base_in = version;
  head.links = 0;
}

/// A name without a schema means the one table that has it, or else the one in `public`.
Head FindByName(const State& state, const TableName& name) {
  if (const Head* head = state.Find(name)) return *head;
  std::map<TableName, const Head*> found;
  for (const bool dropped : {false, true}) {
    for (const auto& [id, head] : state.tables) {
      if (head.dropped != dropped || head.name.name != name.name) continue;
      if (!name.schema.empty() && head.name.schema != name.schema) continue;
      const Head*& latest = found[head.name];
      if (latest == nullptr || latest->version < head.version) latest = &head;
    }
    if (found.size() == 1) return *found.begin()->second;
    if (const auto usual = found.find({"public", name.name}); usual != found.end())
      return *usual->second;
    if (found.empty()) continue;
    throw Error(fmt::format("{} could mean {} or {}", name.label(), found.begin()->first.label(),
                            found.rbegin()->first.label()),
                "name its schema too");
  }
  throw Error(fmt::format("the store has no table {} at version {}", name.label(), state.version),
              "`caravan versions STORE` shows what it has");
}

}  // namespace

Head Head::alive() const {
  Head head = *this;
  if (last_alive > 0) head.version = last_alive;
  head.dropped = false;
  head.last_alive = 0;
  return head;
}

void State::Apply(const Commit& next) {
  const auto require = [&](bool follows, const std::string& what) {
    if (!follows)
      throw Damage(fmt::format("version {} does not follow on from {}", next.version, what));
  };
  require(next.version == version + 1 && next.previous == commit, "the one before it");
  for (const Entry& entry : next.entries) {
    const auto head = tables.find(entry.table);
    const bool is_new = head == tables.end();
    require(is_new ? entry.parent == 0 && entry.kind == Entry::Kind::kSnapshot
                   : entry.parent == head->second.version,
            "the history of " + entry.name.label());
  }
  for (const Rebase& rebase : next.rebases) {
    require(tables.contains(rebase.base.table), "the history of " + rebase.base.name.label());
  }
  // All names are freed first, since tables may swap them.
  for (const Entry& entry : next.entries) {
    Head& head = tables[entry.table];
    if (Find(head.name) == &head) names.erase(head.name);
    Advance(head, entry, next.version);
  }
  for (const Entry& entry : next.entries) {
    if (entry.kind != Entry::Kind::kDropped) names[entry.name] = entry.table;
  }
  for (const Rebase& rebase : next.rebases) {
    Head& head = tables.at(rebase.base.table);
    head.base = rebase.base.version;
    head.base_in = next.version;
    head.links -= rebase.links;
  }
  for (const auto& [name, blob] : next.schemas) {
    schemas[name] = blob;
    if (blob.path.empty()) schemas.erase(name);
  }
  for (const auto& [name, given] : next.streams) {
    Stream& stream = streams[name];
    stream = {next.version, given.position, given.whole,
              given.whole ? next.version : stream.published};
  }
  for (const std::string& table : next.purged) {
    const auto purged = tables.extract(table);
    if (purged && !purged.mapped().dropped) IndexNames();
  }
  fenced.insert(next.fenced.begin(), next.fenced.end());
  floor = std::max(floor, next.floor);
  version = next.version;
  commit = next.id;
  site = next.site;
  time = next.time;
}

void State::IndexNames() {
  names.clear();
  for (const auto& [id, head] : tables) {
    // While a stream is not whole, a table may have taken a name that another has yet to give up.
    const Head* const namesake = Find(head.name);
    if (!head.dropped && (namesake == nullptr || namesake->version < head.version))
      names[head.name] = id;
  }
}

const Head* State::Find(const TableName& name) const {
  const auto found = names.find(name);
  return found == names.end() ? nullptr : &tables.at(found->second);
}

std::vector<Head> Choose(const State& state, const std::vector<std::string>& tables,
                         const std::vector<std::string>& excluded) {
  std::map<TableName, Head> chosen;
  for (const std::string& text : tables.empty() ? std::vector<std::string>{"*"} : tables) {
    const TablePattern pattern(text);
    if (!pattern.has_wildcards()) {
      const Head head = FindByName(state, TableName::Parse(text));
      chosen[head.name] = head.alive();
      continue;
    }
    bool matched = tables.empty();
    for (const auto& [name, id] : state.names) {
      if (!pattern.Matches(name)) continue;
      chosen[name] = state.tables.at(id);
      matched = true;
    }
    if (!matched)
      throw Error(
          fmt::format("no table of the store matches {} at version {}", text, state.version));
  }
  const std::vector<TablePattern> unwanted(excluded.begin(), excluded.end());
  std::vector<Head> heads;
  for (auto& [name, head] : chosen) {
    if (!MatchesAny(unwanted, name)) heads.push_back(std::move(head));
  }
  return heads;
}

}  // namespace caravan::store
