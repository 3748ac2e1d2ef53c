#pragma once

// The SQL that makes segments call the endpoint, and running it while the rows flow.

#include <future>
#include <span>
#include <string>

#include "core/definition.h"
#include "pg/pool.h"
#include "warehouse/greenplum/endpoint/transfer.h"
#include "warehouse/postgres/copy_sink.h"
#include "warehouse/postgres/scan.h"

namespace caravan::greenplum {

/// Each makes a temporary external table called `name`, and ends in a semicolon.
std::string ReadableTableSql(const std::string& name, std::span<const Column> columns,
                             const Feed& feed);
std::string WritableTableSql(const std::string& name, std::span<const Column> columns,
                             const Definition::Distribution& distribution, const Drain& drain);
/// Its rows are what a shell command writes on each segment.
std::string ExecutedTableSql(const std::string& name, std::span<const Column> columns,
                             const std::string& command);
/// Loads the rows of such a table.
std::string InsertExternalSql(const postgres::Load& load, const std::string& name);

/// What goes between COPY and TO, so that the segments give each row of a one-part scan once.
std::string OnSegmentSubject(const postgres::Scan& scan);
/// What follows `COPY t FROM` or `COPY t TO`, for a shell command that holds `<SEGID>`.
std::string OnSegmentSql(const std::string& command);

/// The same for a command that is fixed but for the endpoint's URL.
std::string DownloadSql(const Feed& feed);
std::string UploadSql(const Drain& drain);

/// Runs one statement on a thread of its own, and ends its transfer accordingly.
class Statement {
 public:
  struct Sql {
    std::string before;
    std::string statement;
    std::string after;
  };

  /// `session` is let go as soon as the statement has ended.
  Statement(pg::Pool::Lease session, Sql sql, Transfer& transfer);
  /// Fails the transfer, if it is still going, and waits.
  ~Statement();

  /// Returns the server's count of rows, or throws its error. Safe from any thread.
  [[nodiscard]] int64_t Wait() const { return rows_.get(); }

  /// Runs `step` on the transfer. If that has failed, the statement's error is the one to throw,
  /// since a segment hangs up before the coordinator says why.
  template <typename Step>
  auto Explaining(Step step) const {
    try {
      return step();
    } catch (const Error&) {
      static_cast<void>(Wait());
      throw;
    }
  }

 private:
  Transfer& transfer_;
  std::shared_future<int64_t> rows_;
};

}  // namespace caravan::greenplum
