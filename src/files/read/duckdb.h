#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

namespace caravan::files {

/// One connection to DuckDB, whose library is loaded on first use. It installs no extensions, and
/// its time zone is UTC. Use from one thread at a time.
class DuckDb {
 public:
  /// To the small database that the whole process shares. `context` starts each error message.
  DuckDb(std::string context, const std::stop_token& stop);
  /// To a database of its own, which spills to the temporary folder what exceeds `memory`.
  DuckDb(std::string context, const std::stop_token& stop, int64_t memory);
  DuckDb(const DuckDb&) = delete;
  DuckDb& operator=(const DuckDb&) = delete;
  ~DuckDb();

  /// Starts a statement. Its rows come from Next(), until another one starts.
  std::shared_ptr<arrow::Schema> Run(const std::string& sql);
  /// Null after the last. Throws if the statement fails midway.
  std::shared_ptr<arrow::RecordBatch> Next();
  /// The first cell of a query that gives text.
  std::string Text(const std::string& sql);

  /// Adds rows to a table that only this connection sees. `anew` creates or replaces it first.
  void Load(const std::string& table, const std::shared_ptr<arrow::RecordBatch>& rows, bool anew);

  static std::string Literal(std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caravan::files
