#include "replicate/postgres/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/definition.h"
#include "replicate/capture.h"

namespace caravan::replicate::wal {

void Decoder::Take(const pg::LogStream::Message& message) {
  if (message.data.empty()) {
    if (!is_in_transaction()) position_ = std::max(position_, message.decoded);
    return;
  }
  MessageReader reader(message.data);
  switch (const char kind = reader.Take<char>()) {
    case 'B':
      commit_ = reader.Take<pg::Lsn>();
      reader.Take<int64_t>();  // The time.
      transactions_.push_back(transaction_ = reader.Take<uint32_t>());
      return;
    case 'C':
      reader.Take<char>();
      reader.Take<pg::Lsn>();
      position_ = std::max(position_, reader.Take<pg::Lsn>());
      commit_ = 0;
      return;
    case 'R': {
      const auto relation = reader.Take<uint32_t>();
      feeds_[relation] = {reader.TakeLayout()};
      return;
    }
    case 'I':
    case 'U':
    case 'D':
      return TakeChange(kind, reader);
    case 'T':
      return TakeTruncate(reader);
    case 'O':  // Where the transaction came from, and
    case 'Y':  // a type's name.
      return;
    default:
      throw Refusal(
          fmt::format("pgoutput sent a message of the unknown kind {}", Excerpt({&kind, 1})));
  }
}

Decoder::Feed* Decoder::FindFeed(uint32_t relation) {
  const auto known = feeds_.find(relation);
  if (known == feeds_.end()) throw Refusal("pgoutput sent a change without its relation");
  Feed& feed = known->second;
  if (feed.generation == roster_.generation()) return Wants(feed.table) ? &feed : nullptr;

  Watched* table = roster_.Find(relation);
  // The layout may be from before its snapshot, so it is not judged until it is needed.
  if (table != nullptr && !Wants(table)) return nullptr;
  if (table == nullptr || !Bind(feed, *table) || !feed.is_exact) {
    feed.is_surveyed = feed.is_surveyed || inquire_(transaction_, relation);
    table = roster_.Find(relation);
    if (table != nullptr && !Wants(table)) return nullptr;
    if (table != nullptr && !(feed.is_surveyed && Bind(feed, *table))) {
      roster_.MarkStale(*table, "the stream has rows of it in a shape that it no longer has");
      return nullptr;
    }
  }
  feed.table = table;
  feed.generation = roster_.generation();
  return table == nullptr ? nullptr : &feed;
}

bool Decoder::Wants(const Watched* table) const {
  // After a crash, the server may send again what the store has.
  return table != nullptr && table->state != Watched::State::kStale &&
         commit_ >= std::max(table->print.since, position_);
}

bool Decoder::Bind(Feed& feed, Watched& table) {
  const std::vector<Column>& columns = table.track->table().columns;
  const Layout& layout = feed.layout;
  std::set<size_t> filled;
  std::set<size_t> identity;
  int last_number = 0;
  feed.places.clear();
  for (const Layout::Field& field : layout.fields) {
    const auto number = table.names.find(field.name);
    if (number == table.names.end()) return false;
    // Only a partition can have another order. Otherwise names were swapped, and swapped back.
    if (std::exchange(last_number, number->second) > number->second &&
        !table.track->table().definition->is_partitioned()) {
      return false;
    }
    const auto column = std::ranges::lower_bound(columns, number->second, {}, &Column::number);
    const bool is_gone = column == columns.end() || column->number != number->second;
    const size_t place =
        feed.places.emplace_back(is_gone ? columns.size() : column - columns.begin());
    if (!is_gone && !filled.insert(place).second) return false;
    if (field.is_identity) identity.insert(place);
  }
  // Only the columns that were added last can be missing.
  if (!filled.empty() && *filled.rbegin() >= filled.size()) return false;
  feed.is_exact = filled.size() == columns.size() && feed.places.size() == columns.size() &&
                  std::ranges::is_sorted(feed.places);
  feed.blank.clear();
  for (const Column& column : columns) {
    feed.blank.push_back(column.missing ? pg::Cell(*column.missing) : pg::kNull);
  }
  feed.labels = Labels(table.track->table());
  feed.key.clear();
  for (const std::string& name : table.print.key) {
    if (!identity.contains(feed.key.emplace_back(table.track->table().Require(name)))) return false;
  }
  return layout.has_full_identity || !feed.key.empty();
}

void Decoder::TakeChange(char kind, MessageReader& reader) {
  const MessageReader start = reader;
  const auto relation = reader.Take<uint32_t>();
  const Feed* const feed = FindFeed(relation);
  if (feed == nullptr) return;
  Track& track = *feed->table->track;
  const char first = reader.Take<char>();
  const bool has_old = first != 'N';
  if (kind == (has_old ? 'I' : 'D')) throw Refusal("pgoutput sent a change with the wrong rows");
  if (has_old) TakeRow(reader, *feed, old_);
  if (kind != 'D') {
    if (has_old) reader.Take<char>();
    TakeRow(reader, *feed, new_);
  }
  if (kind != 'D' && !feed->labels.Allow(new_)) {
    // Either the label is newer than the last survey, or it has been renamed.
    const int64_t generation = roster_.generation();
    if (inquire_(transaction_, relation) && generation != roster_.generation())
      return TakeChange(kind, reader = start);
    if (Watched* const table = roster_.Find(relation))
      roster_.MarkStale(*table, "the stream has a label that its enum no longer has");
    return;
  }
  const auto is_absent = [&](const std::vector<pg::Cell>& row, size_t i) {
    return changes::IsAbsent(row[i]);
  };
  if (kind == 'U' && first == 'O') {
    for (size_t i = 0; i < new_.size(); ++i) {
      if (is_absent(new_, i)) new_[i] = old_[i];
    }
  }

  if (feed->key.empty()) {
    if (has_old) track.Add({Action::kDelete, old_});
    if (kind != 'D') track.Add({Action::kInsert, new_});
    return;
  }
  if (kind == 'D') return track.Add({Action::kDelete, old_});
  old_key_.clear();
  for (const size_t i : feed->key) {
    if (has_old) old_key_.push_back(old_[i]);
    if (has_old && is_absent(new_, i)) new_[i] = old_[i];
    // Releases from before 2022 leave out a long key that has not changed.
    if (is_absent(new_, i))
      return roster_.MarkStale(*feed->table, "an update came without its key");
  }
  track.Add({kind == 'I' ? Action::kInsert : Action::kUpdate, new_, old_key_});
}

void Decoder::TakeRow(MessageReader& reader, const Feed& feed, std::vector<pg::Cell>& row) {
  std::vector<pg::Cell>& fields = feed.is_exact ? row : fields_;
  reader.TakeRow(fields);
  if (fields.size() != feed.places.size()) throw Refusal("pgoutput sent a row unlike its relation");
  if (feed.is_exact) return;
  row = feed.blank;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (feed.places[i] < row.size()) row[feed.places[i]] = fields[i];
  }
}

void Decoder::TakeTruncate(MessageReader& reader) {
  std::set<uint32_t> relations;
  auto count = reader.Take<uint32_t>();
  for (reader.Take<char>(); count > 0; --count) relations.insert(reader.Take<uint32_t>());
  for (const uint32_t relation : relations) {
    if (roster_.Find(relation) == nullptr) inquire_(transaction_, relation);
  }
  std::map<Watched*, size_t> leaves;
  for (const uint32_t relation : relations) {
    if (Watched* const table = roster_.Find(relation); Wants(table)) ++leaves[table];
  }
  for (const auto& [table, truncated] : leaves) {
    if (truncated == table->leaves.size()) {
      table->track->Truncate();
    } else {
      roster_.MarkStale(*table, "some of its partitions were truncated");
    }
  }
}

}  // namespace caravan::replicate::wal
