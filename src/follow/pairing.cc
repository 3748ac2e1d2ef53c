#include "follow/pairing.h"

#include <fmt/format.h>

#include <algorithm>

namespace caravan::follow {
namespace {

using warehouse::Marker;

/// A follower goes on without a table that is not there yet, or has been dropped or renamed.
std::vector<store::Head> ChooseHeads(const store::State& state, const DatabaseOptions& options,
                                     Job& job) {
  const auto& [tables, excluded] = options.choice;
  std::vector<store::Head> heads;
  if (options.once || tables.empty()) heads = store::Choose(state, tables, excluded);
  for (const std::string& text : options.once ? std::vector<std::string>() : tables) {
    try {
      for (store::Head& head : store::Choose(state, {text}, excluded)) {
        if (!state.tables.at(head.table).dropped) heads.push_back(std::move(head));
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUsage) throw;
      job.Note(text + " was not always in the store");
    }
  }
  std::set<std::string> seen;
  std::erase_if(heads, [&](const store::Head& head) {
    return (!options.stream.empty() && head.stream != options.stream) ||
           !seen.insert(head.table).second;
  });
  if (heads.size() > 1 && !options.into.empty()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("--into names one table, but there are {}", heads.size()),
                "choose one with --table, or use --into-schema");
  }
  return heads;
}

/// nullopt unless the marker's table has been dropped.
std::optional<store::Head> DroppedHead(const store::State& state, const Marker& marker) {
  if (marker.version > state.version) return std::nullopt;
  const auto head = state.tables.find(marker.source);
  if (head != state.tables.end()) {
    return head->second.dropped ? std::optional(head->second.alive()) : std::nullopt;
  }
  if (marker.version >= state.floor) return std::nullopt;
  return store::Head{.table = marker.source, .name = marker.source_name, .version = marker.version};
}

TableName NameAside(const TableName& name, store::Version version) {
  const std::string suffix = fmt::format("_dropped_{}", version);
  size_t size = std::min(name.name.size(), kMaxNameBytes - suffix.size());
  while (size < name.name.size() && (name.name[size] & 0xc0) == 0x80) --size;
  return {name.schema, name.name.substr(0, size) + suffix};
}

std::vector<Pairing> PairMarked(const store::Store& store, const store::State& state,
                                const std::map<TableName, Marker>& markers) {
  Homes homes;
  for (const auto& [name, marker] : markers) {
    if (marker.store == store.id()) homes.Add(name, marker);
  }
  std::vector<Pairing> pairings;
  for (const auto& [name, marker] : markers) {
    const auto head = state.tables.find(marker.source);
    if (marker.store != store.id() || head == state.tables.end()) continue;
    if (homes.IsOtherCopy(name, marker)) continue;
    pairings.push_back({head->second.alive(), name, name, head->second.dropped});
  }
  return pairings;
}

}  // namespace

TableName TargetName(const TableName& name, const DatabaseOptions& options) {
  TableName target = options.into.empty() ? name : TableName::Parse(options.into);
  if (options.into_schema.empty()) return target;
  const TableName schema = TableName::Parse(options.into_schema);
  if (!schema.schema.empty())
    throw Error(ErrorKind::kUsage, "--into-schema takes just a schema's name");
  return {schema.name, target.name};
}

std::vector<Pairing> Pair(const store::Store& store, const store::State& state,
                          const std::map<TableName, Marker>& markers,
                          const DatabaseOptions& options, Job& job) {
  if (options.only_marked) return PairMarked(store, state, markers);
  std::map<std::string, const Marker*> ours;  // By id, those that such a run would have made.
  for (const auto& [name, marker] : markers) {
    if (marker.store == store.id() && name == TargetName(marker.source_name, options)) {
      ours[marker.source] = &marker;
    }
  }

  std::vector<Pairing> pairings;
  std::map<TableName, size_t> wanted;
  for (store::Head& head : ChooseHeads(state, options, job)) {
    const TableName name = TargetName(head.name, options);
    if (!wanted.try_emplace(name, pairings.size()).second) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("two tables would both be restored to {}", name.label()),
                  "restore them separately, with --into");
    }
    const auto marker = ours.extract(head.table);
    const auto there = markers.find(name);
    const bool is_there = there != markers.end() && there->second.source == head.table;
    pairings.push_back(
        {std::move(head), name, marker && !is_there ? marker.mapped()->table : name});
  }

  const std::vector<TablePattern> tables(options.choice.tables.begin(),
                                         options.choice.tables.end());
  const std::vector<TablePattern> excluded(options.choice.excluded.begin(),
                                           options.choice.excluded.end());
  for (const auto& [id, marker] : ours) {
    const auto head = DroppedHead(state, *marker);
    if (!head) continue;
    const auto heir = wanted.find(marker->table);
    const bool makes_way = heir != wanted.end();
    // A backup's table that was made again is just loaded anew, and keeps what depends on it.
    if (makes_way && head->stream.empty() && pairings[heir->second].now == marker->table) continue;
    const bool is_chosen = (tables.empty() || MatchesAny(tables, head->name)) &&
                           !MatchesAny(excluded, head->name) &&
                           (options.stream.empty() || head->stream == options.stream);
    if (!makes_way && !is_chosen) continue;
    pairings.push_back({*head, makes_way ? NameAside(marker->table, head->version) : marker->table,
                        marker->table, true, makes_way});
  }
  for (size_t i = 0; i < pairings.size(); ++i) {
    const auto heir = wanted.find(pairings[i].now);
    if (heir == wanted.end() || heir->second == i) continue;
    pairings[heir->second].awaits_name = true;
  }
  return pairings;
}

void Homes::Add(const TableName& name, const Marker& marker) {
  if (name == marker.source_name) sources_.insert(marker.source);
}

bool Homes::IsOtherCopy(const TableName& name, const Marker& marker) const {
  return name != marker.source_name && sources_.contains(marker.source);
}

}  // namespace caravan::follow
