#include "replicate/kafka/publisher.h"

#include <fmt/format.h>

#include <algorithm>

#include "changes/packing.h"
#include "changes/passes.h"
#include "store/rows.h"

namespace caravan::replicate {
namespace {

using Mode = ChangeSet::Mode;
using RowHandler = std::function<void(std::span<pg::Cell>)>;

void ForEachRow(Source& source, const RowHandler& handle) {
  changes::ReadAll(source, [&](const Batch& batch) {
    changes::TextRows rows(batch);
    for (int64_t row = 0; row < batch.rows; ++row) handle(rows[row]);
  });
}

int64_t ChangeOf(pg::Cell cell) { return std::stoll(std::string(cell)); }

/// The one by which the table last changed.
std::vector<std::string> KeyOf(std::span<const store::Entry> chain, const Table& table) {
  for (auto entry = chain.rbegin(); entry != chain.rend(); ++entry) {
    if (entry->changes.empty()) continue;
    const ChangeSet& set = entry->changes.back().set;
    if (set.mode == Mode::kUniqueKey && table.HasAll(set.key)) return set.key;
    break;
  }
  return table.primary_key;
}

}  // namespace

Publisher::Publisher(const store::Store& store, const store::Head& head, kafka::Producer& producer,
                     std::string topic, Stamp& stamp, Job& job)
    : store_(store),
      head_(head),
      table_(store.TableOf(store.EntryOf(head))),
      producer_(producer),
      topic_(std::move(topic)),
      stamp_(stamp),
      job_(job) {
  table_.name = head.name;
}

void Publisher::Send(Encoder& encoder, char operation, std::span<const pg::Cell> cells) {
  ++stamp_.serial;
  stamp_.starts_snapshot = operation == 'r' && encoder.has_key() && !std::exchange(has_read_, true);
  const kafka::Bytes key = encoder.has_key() ? kafka::Bytes(encoder.Key(cells)) : std::nullopt;
  producer_.Send(topic_, key, encoder.Value(operation, cells, stamp_));
  if (operation == 'd' && key) producer_.Send(topic_, key, std::nullopt);
  rows_ += operation == 't' ? 0 : 1;
}

/// Whether the changes alone say all that became of the rows that were sent.
bool Publisher::CanContinue(const Marker& before, std::span<const store::Entry> entries) const {
  const auto sent = store_.FindEntry(before.table, before.version);
  if (!sent) return false;
  const Table old = store_.TableOf(*sent);
  for (size_t i = 0; i < std::max(old.columns.size(), table_.columns.size()); ++i) {
    if (i >= table_.columns.size()) return false;
    const Column& column = table_.columns[i];
    if (i >= old.columns.size()
            ? column.missing.has_value()
            : column.name != old.columns[i].name || column.base_type != old.columns[i].base_type ||
                  column.number != old.columns[i].number) {
      return false;
    }
  }
  const Mode mode = before.key.empty() ? Mode::kKeyless : Mode::kUniqueKey;
  return std::ranges::all_of(entries, [&](const store::Entry& entry) {
    return std::ranges::all_of(entry.changes, [&](const store::Changes& changes) {
      return !changes.set.truncate && changes.set.mode == mode && changes.set.key == before.key;
    });
  });
}

void Publisher::SendChanges(std::span<const store::Entry> entries,
                            const std::vector<std::string>& key) {
  Encoder encoder(table_, key, store_.id());
  const size_t width = table_.columns.size();
  const changes::KeyMaker keys(
      table_, {.mode = key.empty() ? Mode::kKeyless : Mode::kUniqueKey, .key = key});
  std::string packed;
  std::vector<pg::Cell> key_cells;
  const auto hash_key = [&](std::span<const pg::Cell> cells) {
    key_cells.clear();
    for (const size_t place : keys.places()) key_cells.push_back(cells[place]);
    keys.Make(key_cells, packed);
    return changes::HashOf(packed);
  };

  std::vector<uint64_t> partial;
  for (const auto& fold : store::ReadChanges(store_, entries, job_)) {
    const changes::Step step = fold();
    ForEachRow(*step.rows(), [&](std::span<pg::Cell> cells) {
      const int64_t change = ChangeOf(cells[width]);
      if (key.empty()) {
        for (int64_t i = 0; i < std::abs(change); ++i) Send(encoder, change < 0 ? 'd' : 'c', cells);
      } else if (const auto action = static_cast<Action>(change); Removes(action)) {
        Send(encoder, 'd', cells);
      } else if (step.set.has_absent && cells[width + 1].find('1') != std::string_view::npos) {
        partial.push_back(hash_key(cells));
      } else {
        Send(encoder, action == Action::kInsert ? 'c' : 'u', cells);
      }
    });
  }
  if (partial.empty()) return;
  // Only the table has the rest of these rows. Two keys with one hash cost a needless message.
  std::ranges::sort(partial);
  ForEachRow(*store::ReadTable(store_, store_.Chain(head_), job_), [&](std::span<pg::Cell> cells) {
    if (std::ranges::binary_search(partial, hash_key(cells))) Send(encoder, 'u', cells);
  });
}

void Publisher::SendWhole(const std::vector<store::Entry>& chain, const Marker* before,
                          const std::vector<std::string>& key) {
  Encoder encoder(table_, key, store_.id());
  if (before != nullptr && !before->key.empty()) {
    const store::State then = store_.StateAt(std::max(before->version, store_.state().floor));
    const auto head = then.tables.find(before->table);
    if (head == then.tables.end() || head->second.version != before->version) {
      throw Error(fmt::format("version {}, which the topic has, has expired, so the rows that are "
                              "gone since are unknown",
                              before->version),
                  "delete the topic, or send to another");
    }
    const auto old_rows = store::ReadTable(store_, store_.Chain(head->second), job_);
    Table old = old_rows->table();
    old.name = head_.name;
    Encoder old_encoder(old, before->key, store_.id());

    // The old keys, less the new ones, in bounded memory.
    changes::Fold gone(old.Select(before->key), {.key = before->key}, job_.limits().memory / 4,
                       job_);
    std::vector<pg::Cell> cells;
    const auto add = [&](Source& rows, Action action) {
      std::vector<size_t> places;
      places.reserve(before->key.size());
      for (const std::string& name : before->key) places.push_back(rows.table().Require(name));
      changes::ReadAll(rows, [&](const Batch& batch) {
        changes::TextRows keys(batch, places);
        for (int64_t row = 0; row < batch.rows; ++row) gone.Add({action, keys[row]});
      });
    };
    add(*old_rows, Action::kDiscard);
    if (old_encoder.key_schema() == encoder.key_schema()) {
      add(*store::ReadTable(store_, chain, job_), Action::kUpsert);
    }
    cells.resize(old.columns.size());
    std::vector<size_t> places;
    places.reserve(before->key.size());
    for (const std::string& name : before->key) places.push_back(old.Require(name));
    ForEachRow(*gone.Finish().rows(), [&](std::span<pg::Cell> row) {
      if (!Removes(static_cast<Action>(ChangeOf(row[places.size()])))) return;
      for (size_t i = 0; i < places.size(); ++i) cells[places[i]] = row[i];
      Send(old_encoder, 'd', cells);
    });
  }
  if (key.empty() || (before != nullptr && before->key.empty())) {
    Encoder keyless(table_, {}, store_.id());
    Send(keyless, 't', {});
  }
  ForEachRow(*store::ReadTable(store_, chain, job_),
             [&](std::span<pg::Cell> cells) { Send(encoder, 'r', cells); });
}

std::vector<std::string> Publisher::Publish(const Marker* before) {
  if (before != nullptr && before->table == head_.table) {
    const auto entries = store_.ChangesSince(head_, before->version);
    if (entries && CanContinue(*before, *entries)) {
      SendChanges(*entries, before->key);
      return before->key;
    }
  }
  const std::vector<store::Entry> chain = store_.Chain(head_);
  std::vector<std::string> key = KeyOf(chain, table_);
  SendWhole(chain, before, key);
  return key;
}

}  // namespace caravan::replicate
