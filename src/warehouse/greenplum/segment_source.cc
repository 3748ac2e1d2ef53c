#include "warehouse/greenplum/segment_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "warehouse/greenplum/routes.h"
#include "warehouse/greenplum/statements.h"

namespace caravan::greenplum {
namespace {

class SegmentSource final : public postgres::ScanSource {
 public:
  SegmentSource(postgres::Scan scan, Route route, Endpoint& endpoint, Job& job)
      : ScanSource(std::move(scan), std::move(route), job), endpoint_(endpoint) {}

  /// A slice is whatever blocks its thread takes from the endpoint, up to a slice's size.
  std::optional<Slice> NextSlice() override {
    if (!statement_) Start();
    std::optional<Block> block = Receive();
    if (!block) return std::nullopt;
    const int64_t share = std::min(job().limits().slice_bytes(), uncounted_);
    uncounted_ -= share;
    return Slice{share, [this, first = std::make_shared<Block>(std::move(*block))](
                            const BatchHandler& handle) { Read(std::move(*first), handle); }};
  }

  int64_t Finish() override {
    int64_t sent = 0;
    try {
      sent = statement_->Wait();
    } catch (const pg::ServerError& error) {
      Fail(error);
    }
    statement_.reset();
    drain_.reset();
    RequireUnswapped(scan(), scan().parts, reader_);
    reader_.reset();
    RequireAllArrived(sent, received_.exchange(0));
    return 0;
  }

 private:
  void Start() {
    reader_ = Reader(scan(), scan().parts);
    drain_ = std::make_unique<Drain>(endpoint_, job().stop_token());
    statement_ = std::make_unique<Statement>(
        reader_, route().name == kGpfdist ? InsertSql() : CopySql(), *drain_);
    uncounted_ = weight();
  }

  [[nodiscard]] Statement::Sql InsertSql() const {
    // With the table's own key, each segment writes the rows that it has.
    Definition::Distribution distribution;
    if (table().definition && table().HasAll(table().definition->distribution.key)) {
      distribution = table().definition->distribution;
    }
    const std::string name = "caravan_export";
    // A segment's request waits for as long as the target is slow.
    return {"SET gpfdist_retry_timeout = 7200;" +
                WritableTableSql(name, table().columns, distribution, *drain_),
            fmt::format("INSERT INTO pg_temp.{} {}", name, scan().SelectSql()),
            "DROP EXTERNAL TABLE pg_temp." + name};
  }

  [[nodiscard]] Statement::Sql CopySql() const {
    return {.statement =
                fmt::format("COPY {} TO {}", OnSegmentSubject(scan()), UploadSql(*drain_))};
  }

  std::optional<Block> Receive() {
    try {
      return statement_->Explaining([this] { return drain_->Receive(); });
    } catch (const pg::ServerError& error) {
      Fail(error);
    }
  }

  /// Each thread that is reading comes here once the statement has failed.
  [[noreturn]] void Fail(const pg::ServerError& error) {
    const std::scoped_lock lock(mending_);
    scan().snapshot->Mend(reader_, error);
    ThrowUnreadable(error);
  }

  void Read(Block first, const BatchHandler& handle) {
    pg::CopyDecoder decoder(pg::TypesOf(table().columns), pg::CopyFormat::kText);
    int64_t bytes = 0;
    for (std::optional block(std::move(first)); block; block = Receive()) {
      bytes += static_cast<int64_t>(block->size());
      received_ += HandOver(decoder.Decode(block->mutable_rows()), handle);
      if (bytes >= job().limits().slice_bytes()) return;
    }
  }

  Endpoint& endpoint_;
  std::mutex mending_;
  pg::Pool::Lease reader_;
  std::unique_ptr<Drain> drain_;
  std::unique_ptr<Statement> statement_;
  int64_t uncounted_ = 0;
  std::atomic<int64_t> received_ = 0;
};

}  // namespace

std::unique_ptr<warehouse::TableSource> OpenSegmentSource(postgres::Scan scan, Route route,
                                                          Endpoint& endpoint, Job& job) {
  return std::make_unique<SegmentSource>(std::move(scan), std::move(route), endpoint, job);
}

}  // namespace caravan::greenplum
