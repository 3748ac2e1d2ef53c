#include <fmt/format.h>

#include "warehouse/postgres/loading.h"
#include "warehouse/shared_load.h"

namespace caravan::postgres {
namespace {

/// The rows and the part's receipt are committed together, and a part has only one receipt.
class PartStager final : public warehouse::Stager {
 public:
  PartStager(Postgres& warehouse, warehouse::Dock dock, int64_t bytes)
      : warehouse_(warehouse),
        dock_(std::move(dock)),
        session_(std::make_shared<pg::Connection>(warehouse_.Connect())) {
    session_->Execute(warehouse_.BuilderSettings());
    session_->Execute("BEGIN");
    std::optional<Table> staging;
    if (!session_->Attempt("LOCK TABLE " + dock_.receipts.sql() + " IN ROW EXCLUSIVE MODE")) {
      staging = warehouse_.Describe(*session_, dock_.relation, Detail::kColumns);
    }
    if (!staging) throw Error(fmt::format("the write to {} has ended", dock_.target.label()));

    std::vector<Column> columns;
    std::vector<std::string> loaded;
    for (const std::string& name : dock_.columns) {
      columns.push_back(name.empty() ? Column{.generated = true}
                                     : staging->columns[staging->Require(name)]);
      if (!name.empty()) loaded.push_back(name);
    }
    Table shape = staging->Select(loaded);
    shape.name = dock_.target;
    shape.weight = bytes;
    const Route route = warehouse_.ChooseLoadRoute(shape, {}, {});
    sink_ = std::make_unique<TableSink>(
        dock_.target.label(), route,
        [this, route, columns] {
          return OpenLoading(warehouse_, {.relation = dock_.relation, .session = session_},
                             dock_.target, columns, route);
        },
        [](const Staged&) {});
    sink_->Start();
    writer_ = sink_->OpenWriter();
  }

  [[nodiscard]] Route route() const override { return sink_->route(); }

  void Write(const Batch& batch) override {
    writer_->Write(batch);
    rows_ += batch.rows;
  }

  int64_t Commit(int part, int generation) override {
    // Workers commit on their own, and so only once the part is known to be this attempt's. If it
    // dies just then, the count before publishing shows it.
    const bool in_place = warehouse_.LoadsInPlace(route());
    if (in_place) Finish();
    session_->Query("SELECT pg_catalog.pg_advisory_xact_lock(hashtext($1), $2)",
                    {dock_.receipts.name, std::to_string(part)});
    const pg::Result earlier = session_->Query(fmt::format(
        "SELECT generation, staged FROM {} WHERE part = {}", dock_.receipts.sql(), part));
    if (!earlier.empty()) {
      if (earlier[0].Int(0) == generation) return earlier[0].Int(1);
      throw Error(fmt::format("part {} of the write to {} was staged before its input was computed "
                              "again, and may no longer fit the others",
                              part, dock_.target.label()),
                  "run it again");
    }
    session_->Query(fmt::format("INSERT INTO {} VALUES ({}, {}, {})", dock_.receipts.sql(), part,
                                generation, rows_));
    if (!in_place) Finish();
    session_->Execute("COMMIT");
    return rows_;
  }

 private:
  void Finish() {
    writer_->EndSlice();
    writer_->Close();
    writer_.reset();
    if (const int64_t stored = sink_->Finish().rows; stored != rows_) {
      throw Error(fmt::format("{} took {} of {} rows", dock_.target.label(), stored, rows_));
    }
  }

  Postgres& warehouse_;
  warehouse::Dock dock_;
  pg::Pool::Lease session_;
  std::unique_ptr<Sink> sink_;
  std::unique_ptr<Writer> writer_;
  int64_t rows_ = 0;
};

}  // namespace
}  // namespace caravan::postgres

namespace caravan::warehouse {

const int64_t Stager::kManyBytes = postgres::kLargeTableBytes;

std::unique_ptr<Stager> Stager::Open(Warehouse& warehouse, const Dock& dock, int64_t bytes) {
  return std::make_unique<postgres::PartStager>(dynamic_cast<postgres::Postgres&>(warehouse), dock,
                                                bytes);
}

}  // namespace caravan::warehouse
