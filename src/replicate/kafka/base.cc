#include "replicate/kafka/base.h"

#include <algorithm>

#include "changes/passes.h"
#include "replicate/capture.h"
#include "store/rows.h"

namespace caravan::replicate {

Track* FindTrack(const Journal& journal, const TableName& name) {
  for (Track* const track : journal.tracks()) {
    if (track->table().name == name) return track;
  }
  return nullptr;
}

// It is asked seldom, and so keeps no session open in between.
std::unique_ptr<warehouse::Warehouse> Base::Connect() {
  return warehouse::Warehouse::Open(options_.base, options_.access, job_);
}

std::optional<Table> Base::Describe(const TableName& name) {
  return options_.has_database() ? Connect()->Describe(name) : std::nullopt;
}

std::optional<TableName> Base::Find(const TableName& name) {
  const auto warehouse = Connect();
  for (const TableName& candidate : {name, TableName{ToLower(name.schema), ToLower(name.name)},
                                     TableName{"", name.name}, TableName{"", ToLower(name.name)}}) {
    if (const auto table = warehouse->Describe(candidate)) return table->name;
  }
  return std::nullopt;
}

std::vector<Base::Copied> Base::Copy(const warehouse::TableChoice& choice, bool again,
                                     Journal& journal) {
  const auto warehouse = Connect();
  std::vector<Table> tables;
  std::vector<std::unique_ptr<Source>> sources;
  for (auto& source : warehouse->OpenSources(choice, {})) {
    if (!again && FindTrack(journal, source->table().name) != nullptr) continue;
    tables.push_back(source->table());
    sources.push_back(std::move(source));
  }
  auto files = journal.Copy(std::move(sources), job_);
  std::vector<Copied> copied;
  for (size_t i = 0; i < tables.size(); ++i) {
    const ChangeSet undecided{.mode = ChangeSet::Mode::kKeyless};  // Until its first message.
    Track* const known = FindTrack(journal, tables[i].name);
    Track& track = known != nullptr ? *known : journal.Add(tables[i], undecided);
    track.Restart();
    track.Define(tables[i], undecided);
    copied.push_back({&track, !files[i].empty()});
    track.Fill(tables[i], std::move(files[i]));
  }
  return copied;
}

BaseKeys::BaseKeys(const Track& track, const std::vector<std::string>& key, Journal& journal,
                   Job& job)
    : table_(track.id()),
      key_(key),
      maker_(track.table(), {.key = key}),
      journal_(journal),
      job_(job) {}

uint64_t BaseKeys::Hash(std::span<const pg::Cell> key) {
  maker_.Make(key, packed_);
  return changes::HashOf(packed_);
}

std::vector<uint64_t> BaseKeys::Load() {
  journal_.Flush();
  const auto store = store::Store::Open(journal_.store().label(), job_);
  const store::Head& head = store->state().tables.at(table_);
  if (head.base != head.base_in) {
    throw Refusal("the store no longer has the base's rows, and this change may be older than they",
                  "start a new store, with --base-position");
  }
  const store::Entry base = store->Chain(head).front();
  std::vector<uint64_t> hashes;
  const auto source =
      store::ReadFiles(*store, store->TableOf(base).Select(key_), base.files(), job_);
  changes::ReadAll(*source, [&](const Batch& batch) {
    changes::TextRows rows(batch);
    for (int64_t row = 0; row < batch.rows; ++row) hashes.push_back(Hash(rows[row]));
  });
  std::ranges::sort(hashes);
  return hashes;
}

BaseKeys::Fate BaseKeys::FateOf(std::span<const pg::Cell> key) {
  if (!hashes_) hashes_ = Load();
  const uint64_t hash = Hash(key);
  if (!std::ranges::binary_search(*hashes_, hash)) return Fate::kNotThere;
  return removed_.contains(hash) ? Fate::kRemoved : Fate::kThere;
}

}  // namespace caravan::replicate
