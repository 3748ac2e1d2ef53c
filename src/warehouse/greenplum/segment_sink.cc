#include "warehouse/greenplum/segment_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "warehouse/greenplum/routes.h"
#include "warehouse/greenplum/statements.h"
#include "warehouse/postgres/router.h"

namespace caravan::greenplum {
namespace {

class SegmentSink final : public Sink {
 public:
  SegmentSink(postgres::Load load, Definition::Distribution distribution, Route route,
              Endpoint& endpoint, Job& job)
      : load_(std::move(load)),
        distribution_(std::move(distribution)),
        route_(std::move(route)),
        job_(job),
        feed_(endpoint, job.stop_token()) {
    if (!postgres::CanRoute(distribution_, load_.columns)) distribution_.key.clear();
  }

  [[nodiscard]] std::string label() const override { return load_.label; }

  void Start() override {
    const std::string columns = QuoteNames(Table{.columns = load_.columns}.column_names());
    const std::string name = "caravan_load";
    Statement::Sql sql;
    if (route_.name == kSegments) {
      // The check is what turns a wrong hash into an error.
      sql = {
          "SET gp_enable_segment_copy_checking = on",
          fmt::format("COPY {} ({}) FROM {}", load_.relation.sql(), columns, DownloadSql(feed_))};
    } else {
      sql = {
          "SET readable_external_table_timeout = 0;" + ReadableTableSql(name, load_.columns, feed_),
          InsertExternalSql(load_, name), "DROP EXTERNAL TABLE pg_temp." + name};
    }
    statement_ = std::make_unique<Statement>(load_.session, std::move(sql), feed_);
  }

  std::unique_ptr<Writer> OpenWriter() override {
    // All threads together keep within half of what a segment may cost.
    const size_t block_bytes = std::clamp<size_t>(kBytesPerSegment / 2 / job_.limits().jobs,
                                                  16 << 10, kBytesPerSegment / 4);
    const postgres::Router::Plan plan{
        .key = distribution_.key,
        .parts = static_cast<size_t>(distribution_.parts),
        .part_of = [segments = distribution_.parts](
                       uint32_t hash) { return postgres::SegmentOf(hash, segments); },
        .block_bytes = block_bytes,
        .send = [this](size_t part, std::string& rows,
                       pg::CopyFormat) { Send(static_cast<int>(part), std::move(rows)); },
        .close = [this](const Staged& staged) { rejected_ += staged.rejected; }};
    return std::make_unique<postgres::Router>(load_, plan, job_);
  }

  Staged Finish() override {
    Explaining([this] { feed_.Finish(); });
    return {.rows = Explaining([this] { return statement_->Wait(); }), .rejected = rejected_};
  }

 private:
  void Send(int segment, std::string rows) {
    std::optional<int> reader = segment;
    if (distribution_.key.empty()) {
      // Rows that stay where they arrive are dealt out evenly; others go to whoever is free.
      reader = route_.name == kSegments
                   ? std::optional(static_cast<int>(dealt_++ % distribution_.parts))
                   : std::nullopt;
    }
    Explaining([&] { feed_.Send(reader, std::move(rows)); });
  }

  template <typename Step>
  std::invoke_result_t<Step> Explaining(Step step) {
    try {
      return statement_->Explaining(step);
    } catch (const pg::ServerError& error) {
      postgres::ThrowRefused(load_, error);
    }
  }

  postgres::Load load_;
  Definition::Distribution distribution_;
  Route route_;
  Job& job_;
  Feed feed_;
  std::unique_ptr<Statement> statement_;
  std::atomic<int64_t> dealt_ = 0;
  std::atomic<int64_t> rejected_ = 0;
};

}  // namespace

std::unique_ptr<Sink> OpenSegmentSink(postgres::Load load, Definition::Distribution distribution,
                                      Route route, Endpoint& endpoint, Job& job) {
  return std::make_unique<SegmentSink>(std::move(load), std::move(distribution), std::move(route),
                                       endpoint, job);
}

}  // namespace caravan::greenplum
