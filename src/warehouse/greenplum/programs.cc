#include "warehouse/greenplum/programs.h"

#include <fmt/format.h>

#include "warehouse/greenplum/routes.h"
#include "warehouse/greenplum/statements.h"
#include "warehouse/postgres/copy_source.h"

namespace caravan::greenplum {
namespace {

class ProgramSource final : public postgres::ScanSource {
 public:
  ProgramSource(postgres::Scan scan, const Cluster& cluster, warehouse::SegmentWork& work, Job& job)
      : ScanSource(std::move(scan), ProgramRoute(cluster), job),
        segments_(cluster.segments),
        work_(work) {}

  std::optional<Slice> NextSlice() override { return std::nullopt; }

  int64_t Finish() override {
    work_.Export(table(), {segments_, std::bind_front(&ProgramSource::Run, this)});
    return 0;
  }

 private:
  [[nodiscard]] int64_t Run(const std::string& command) const {
    const std::string sql =
        fmt::format("COPY {} TO {}", OnSegmentSubject(scan()),
                    OnSegmentSql(fmt::format("{} <SEGID> {}", command, segments_)));
    pg::Pool::Lease reader = Reader(scan(), scan().parts);
    try {
      const int64_t rows = reader->Query(sql).affected();
      RequireUnswapped(scan(), scan().parts, reader);
      return rows;
    } catch (const pg::ServerError& error) {
      scan().snapshot->Mend(reader, error);
      ThrowUnreadable(error);
    }
  }

  int segments_;
  warehouse::SegmentWork& work_;
};

class ProgramSink final : public Sink {
 public:
  ProgramSink(postgres::Load load, int segments, warehouse::SegmentWork& work)
      : load_(std::move(load)), segments_(segments), work_(work) {}

  [[nodiscard]] std::string label() const override { return load_.label; }

  std::unique_ptr<Writer> OpenWriter() override {
    throw Error(fmt::format("only the segments can write to {}", load_.label));
  }

  Staged Finish() override {
    return {.rows = work_.Load(load_.columns, load_.hint,
                               {segments_, std::bind_front(&ProgramSink::Run, this)})};
  }

 private:
  [[nodiscard]] int64_t Run(const std::string& command) const {
    const std::string name = "caravan_load";
    pg::Connection& session = *load_.session;
    try {
      session.Execute(ExecutedTableSql(name, load_.columns,
                                       fmt::format("{} $GP_SEGMENT_ID {}", command, segments_)));
      const int64_t rows = session.Query(InsertExternalSql(load_, name)).affected();
      session.Execute("DROP EXTERNAL TABLE pg_temp." + name);
      return rows;
    } catch (const pg::ServerError& error) {
      postgres::ThrowRefused(load_, error);
    }
  }

  postgres::Load load_;
  int segments_;
  warehouse::SegmentWork& work_;
};

}  // namespace

Route ProgramRoute(const Cluster& cluster) {
  if (!cluster.may_run_programs) {
    throw Error(fmt::format("--on-segments needs a superuser, which {} is not", cluster.role),
                "leave it out, and the rows pass through this machine");
  }
  return {kSegments, fmt::format("each of {} segments runs Caravan on the shared storage, and no "
                                 "row comes here",
                                 cluster.segments)};
}

std::unique_ptr<warehouse::TableSource> OpenProgramSource(postgres::Scan scan,
                                                          const Cluster& cluster,
                                                          warehouse::SegmentWork& work, Job& job) {
  if (scan.sorted) job.Note("segments write their rows side by side, so any order is lost");
  return std::make_unique<ProgramSource>(std::move(scan), cluster, work, job);
}

std::unique_ptr<Sink> OpenProgramSink(postgres::Load load, const Cluster& cluster,
                                      warehouse::SegmentWork& work) {
  return std::make_unique<ProgramSink>(std::move(load), cluster.segments, work);
}

}  // namespace caravan::greenplum
