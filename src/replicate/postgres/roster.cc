#include "replicate/postgres/roster.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "core/definition.h"
#include "replicate/postgres/describe.h"

namespace caravan::replicate::wal {

using State = Watched::State;

Roster::Roster(Journal& journal, const Position& position, Choice choice, Job& job)
    : journal_(journal),
      choice_(std::move(choice)),
      job_(job),
      has_doubt_(!journal.is_whole()),
      awaits_new_tables_(!journal.is_whole()) {
  for (Track* track : journal.tracks()) {
    const Fingerprint print = Fingerprint::Unpack(track->note());
    const bool continues = position.lsn != 0;
    const bool is_fresh = continues && !position.stale.contains(print.oid);
    tables_[continues ? print.oid : -1 - std::ssize(tables_)] = {
        .state = is_fresh ? State::kStreaming : State::kStale,
        .name = track->table().name,
        .track = track,
        .print = print,
        .leaves = {continues ? print.oid : 0},
        .names = NamesOf(track->table()),
        .is_awaited = true};
    if (continues && choice_.Picks(print.picked_as)) choice_.kept.insert(print.oid);
    track->Define(track->table(), print.kind());
    if (!is_fresh) track->Restart();
  }
}

Watched* Roster::Find(uint32_t leaf) {
  const auto found = by_leaf_.find(leaf);
  return found == by_leaf_.end() ? nullptr : found->second;
}

void Roster::Reconcile(const Survey& survey, pg::Connection& session) {
  SeeOff(survey);
  obstacles_.clear();
  left_out_.clear();
  std::vector<const Found*> changed;
  for (const auto& [oid, found] : survey.tables) {
    if (!tables_.contains(oid) && found.problems.empty()) Welcome(found);
    if (!found.problems.empty()) Report(found);
    if (!tables_.contains(oid)) continue;
    Watched& table = tables_.at(oid);
    table.name = found.name;
    table.leaves = found.leaves;
    if (table.state != State::kStale && table.stamp != found.stamp) changed.push_back(&found);
  }
  for (size_t i = 0; Table& after : Describe(session, changed)) {
    const Found& found = *changed[i++];
    Update(tables_.at(found.oid), found, std::move(after));
  }
  awaits_new_tables_ = false;
  Index();
}

void Roster::SeeOff(const Survey& survey) {
  std::map<TableName, uint32_t> oids;
  for (auto next = tables_.begin(); next != tables_.end();) {
    const auto at = next++;
    const auto oid = static_cast<uint32_t>(std::max<int64_t>(at->first, 0));
    Watched& table = at->second;
    if (survey.tables.contains(oid)) continue;
    if (table.track == nullptr) {
      tables_.erase(at);
      continue;
    }
    if (oids.empty()) {
      for (const auto& [other, name] : survey.relations) oids[name] = other;
    }
    const bool is_dropped = !survey.relations.contains(oid);
    const uint32_t heir = is_dropped && oids.contains(table.name) ? oids.at(table.name) : 0;
    const bool is_replaced = survey.tables.contains(heir);
    has_doubt_ = has_doubt_ || !table.is_gone;
    if (is_replaced && (!tables_.contains(heir) || tables_.at(heir).track == nullptr)) {
      MarkStale(table, "another table has taken its name");
      table.is_gone = false;
      tables_[heir] = std::move(table);
    } else if (is_replaced) {
      table.track->Restart();
      journal_.Drop(*table.track);
    } else if (!is_dropped || (oid == 0 && heir != 0)) {
      job_.Log(table.name.label() + " is no longer captured; the store and the targets keep it");
      journal_.Release(*table.track);
    } else {
      table.is_gone = true;
      continue;
    }
    choice_.kept.erase(oid);
    tables_.erase(at);
  }
}

void Roster::Welcome(const Found& found) {
  tables_[found.oid] = {.print = {.picked_as = found.name}, .is_awaited = awaits_new_tables_};
}

void Roster::Report(const Found& found) {
  const auto known = tables_.find(found.oid);
  const bool is_needed = known != tables_.end() && known->second.track != nullptr;
  if (is_needed) {
    MarkStale(known->second, "it cannot be captured for now");
    obstacles_.insert(obstacles_.end(), found.problems.begin(), found.problems.end());
  } else {
    tables_.erase(found.oid);
    if (!found.is_unlogged) left_out_.insert(found.name);
  }
  const std::string line = fmt::format(
      "{} {}: {}", found.name.label(),
      is_needed ? "holds up the targets until this is mended" : "is left out until this is mended",
      ListProblems(found.problems));
  if (reported_.insert(line).second) job_.Log(line);
}

void Roster::Update(Watched& table, const Found& found, Table after) {
  const Table& before = table.track->table();
  const std::string gap = ExplainGap(table.print, before, found, after, table.names);
  if (!gap.empty()) return MarkStale(table, gap);
  for (Column& column : after.columns) {
    // The server forgets it once every row has the column, but rows in the store may not.
    const auto old = std::ranges::find(before.columns, column.number, &Column::number);
    if (old != before.columns.end()) column.missing = old->missing;
  }
  if (IsRedefined(before, after)) {
    has_doubt_ = true;
    job_.Log(found.name.label() + " has a new definition");
  }
  Record(table, found, std::move(after), table.print.since);
}

void Roster::Record(Watched& table, const Found& found, Table definition, pg::Lsn since) {
  table.print =
      Fingerprint::Of(found, choice_.Picks(found.name) ? found.name : table.print.picked_as, since);
  table.stamp = found.stamp;
  if (table.track == nullptr) table.track = &journal_.Add(definition, table.print.kind());
  table.track->Define(std::move(definition), table.print.kind());
  table.track->SetNote(table.print.Pack());
  choice_.kept.insert(found.oid);
}

void Roster::MarkStale(Watched& table, const std::string& why) {
  if (table.state == State::kStale) return;
  if (!table.is_gone) job_.Log(fmt::format("{} will be copied again: {}", table.name.label(), why));
  table.state = State::kStale;
  table.track->Restart();
  has_doubt_ = true;
  ++generation_;
}

bool Roster::Resync(const std::string& id) {
  for (auto& [oid, table] : tables_) {
    if (table.track == nullptr || table.track->id() != id) continue;
    MarkStale(table, "it was asked for");
    return true;
  }
  return false;
}

void Roster::NoticeStranger(bool is_gone) {
  for (auto& [oid, table] : tables_) {
    if (table.track == nullptr || !table.track->table().definition->is_partitioned()) continue;
    has_doubt_ = true;
    if (!is_gone) MarkStale(table, "it may have a partition that the catalog does not show yet");
  }
}

void Roster::AdvanceSequences(pg::Connection& session) {
  std::vector<const Watched*> owners;
  std::vector<Table> definitions;
  for (const auto& [oid, table] : tables_) {
    if (table.state != State::kStreaming || !HasSequences(table.track->table())) continue;
    owners.push_back(&table);
    definitions.push_back(table.track->table());
  }
  for (const size_t i : wal::AdvanceSequences(session, definitions)) {
    owners[i]->track->Define(std::move(definitions[i]), owners[i]->print.kind());
  }
  ++generation_;
}

std::set<uint32_t> Roster::ToCopy(const Survey& survey) const {
  std::set<uint32_t> oids;
  for (const auto& [oid, found] : survey.tables) {
    const auto table = tables_.find(oid);
    if (table == tables_.end() || table->second.state != State::kStale) continue;
    if (found.is_published && found.problems.empty()) oids.insert(oid);
  }
  return oids;
}

void Roster::BeginCopy(const Copier::Start& start) {
  for (size_t i = 0; i < start.found.size(); ++i) {
    const Found& found = start.found[i];
    const auto known = tables_.find(found.oid);
    if (known == tables_.end()) continue;
    Watched& table = known->second;
    Record(table, found, start.tables[i], start.lsn);
    table.state = State::kCopying;
    table.leaves = found.leaves;
    table.names = NamesOf(start.tables[i]);
  }
  Index();
}

void Roster::EndCopy(const Copier::Start& start, Copier::Files files) {
  for (size_t i = 0; i < start.found.size(); ++i) {
    const auto known = tables_.find(start.found[i].oid);
    if (known == tables_.end() || known->second.state != State::kCopying) continue;
    Watched& table = known->second;
    if (!files[i]) {
      MarkStale(table, "it was renamed as its copy began");
      continue;
    }
    table.track->Fill(start.tables[i], std::move(*files[i]));
    table.state = State::kStreaming;
    table.is_awaited = true;
    // A TRUNCATE just after the snapshot has emptied the copy ahead of its place in the stream.
    has_doubt_ = true;
  }
}

void Roster::Settle() {
  const size_t dropped = std::erase_if(tables_, [this](const auto& known) {
    const Watched& table = known.second;
    if (!table.is_gone) return false;
    job_.Log(table.name.label() + " was dropped");
    journal_.Drop(*table.track);
    choice_.kept.erase(table.print.oid);
    return true;
  });
  if (dropped > 0) Index();
  for (auto& [oid, table] : tables_) {
    const bool has_old_names =
        table.track != nullptr && table.names.size() != table.track->table().columns.size();
    if (has_old_names) table.names = NamesOf(table.track->table());
  }
}

std::set<uint32_t> Roster::unready() const {
  std::set<uint32_t> oids;
  for (const auto& [oid, table] : tables_) {
    if (table.state == State::kStreaming) continue;
    if (oid > 0) oids.insert(static_cast<uint32_t>(oid));
    if (table.track != nullptr) oids.insert(table.print.oid);  // Which the store knows it by.
  }
  return oids;
}

bool Roster::awaits_table() const {
  return std::ranges::any_of(std::views::values(tables_), [](const Watched& table) {
    return table.is_awaited && table.state != State::kStreaming;
  });
}

void Roster::Index() {
  by_leaf_.clear();
  // A table that has been attached to another is that one's now.
  for (const bool is_gone : {true, false}) {
    for (auto& [oid, table] : tables_) {
      if (table.is_gone != is_gone) continue;
      for (const uint32_t leaf : table.leaves) by_leaf_[leaf] = &table;
    }
  }
  ++generation_;
}

}  // namespace caravan::replicate::wal
