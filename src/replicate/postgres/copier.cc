#include "replicate/postgres/copier.h"

#include <algorithm>

#include "core/definition.h"
#include "replicate/postgres/describe.h"

namespace caravan::replicate::wal {
namespace {

using namespace std::chrono_literals;

/// A table's rows, with just the columns that the store has.
class StoredColumns : public Source {
 public:
  StoredColumns(std::unique_ptr<Source> rows, Table table)
      : rows_(std::move(rows)), table_(std::move(table)) {
    for (const Column& column : table_.columns)
      places_.push_back(rows_->table().Require(column.name));
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return rows_->label(); }
  [[nodiscard]] int64_t weight() const override { return rows_->weight(); }
  int64_t Finish() override { return rows_->Finish(); }

  std::optional<Slice> NextSlice() override {
    std::optional<Slice> slice = rows_->NextSlice();
    if (!slice) return slice;
    slice->read = [this, read = std::move(slice->read)](const BatchHandler& handle) {
      read([&](const Batch& all) {
        Batch batch{.rows = all.rows, .origin = all.origin};
        for (const size_t place : places_) batch.columns.push_back(all.columns[place]);
        handle(batch);
      });
    };
    return slice;
  }

 private:
  std::unique_ptr<Source> rows_;
  Table table_;
  std::vector<size_t> places_;
};

}  // namespace

Copier::Copier(Order order, Journal& journal, Job& job)
    : journal_(journal),
      job_(job, job.limits()),
      files_(std::async(std::launch::async, &Copier::Copy, this, std::move(order))) {}

Copier::~Copier() {
  job_.Cancel();
  if (files_.valid()) files_.wait();
}

const Copier::Start* Copier::AwaitStart(std::chrono::milliseconds patience) {
  for (auto waited = 0ms; !has_started_; waited += 1ms) {
    const bool has_ended = files_.wait_for(std::min(patience, 1ms)) == std::future_status::ready;
    if (has_ended && !has_started_) files_.get();
    if (waited >= patience) break;
  }
  return has_started_ ? &start_ : nullptr;
}

std::optional<Copier::Files> Copier::AwaitFiles(std::chrono::milliseconds patience) {
  if (files_.wait_for(patience) != std::future_status::ready) return std::nullopt;
  return files_.get();
}

Copier::Files Copier::Copy(Order order) {
  if (!order.slot) order.slot = MakeSlot(order.address, "", job_);
  start_.lsn = order.slot->lsn;
  {
    pg::Connection session = ConnectToCatalog(order.address, job_.stop_token());
    const Survey survey =
        BeginSurvey(session, order.choice, order.publication, order.slot->snapshot);
    std::vector<const Found*> found;
    for (const auto& [oid, table] : survey.tables) {
      if (!order.oids.contains(oid) || !table.is_published || !table.problems.empty()) continue;
      found.push_back(&table);
      start_.found.push_back(table);
    }
    start_.tables = Describe(session, found);
  }
  has_started_ = true;
  Files files(start_.tables.size());
  if (files.empty()) return files;

  const auto source = warehouse::Warehouse::Open(order.address, {}, job_);
  std::vector<size_t> places;
  auto rows = Open(order, *source, places);
  order.slot.reset();  // The readers have the snapshot now.
  for (size_t i = 0; auto& written : journal_.Copy(std::move(rows), job_)) {
    files[places[i++]] = std::move(written);
  }
  return files;
}

std::vector<std::unique_ptr<Source>> Copier::Open(const Order& order, warehouse::Warehouse& source,
                                                  std::vector<size_t>& places) {
  std::map<uint32_t, size_t> by_oid;
  warehouse::TableChoice choice;
  for (size_t i = 0; i < start_.found.size(); ++i) {
    by_oid[start_.found[i].oid] = i;
    choice.tables.push_back(start_.found[i].name.sql());
  }
  for (const Table& table : start_.tables) {
    for (const Definition::Member& member : table.definition->members) {
      if (!member.is_read && !by_oid.contains(member.oid)) {
        choice.excluded.push_back(member.name.sql());
      }
    }
  }
  std::vector<std::unique_ptr<Source>> rows;
  for (auto& opened : source.OpenSources(choice, {.snapshot = order.slot->snapshot})) {
    const auto place = by_oid.find(opened->table().definition->oid);
    if (place == by_oid.end() || opened->table().name != start_.found[place->second].name) continue;
    places.push_back(place->second);
    rows.push_back(
        std::make_unique<StoredColumns>(std::move(opened), start_.tables[place->second]));
  }
  return rows;
}

}  // namespace caravan::replicate::wal
