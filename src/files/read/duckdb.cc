#include "files/read/duckdb.h"

#include <arrow-adbc/adbc.h>
#include <arrow/array/array_binary.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <filesystem>
#include <functional>
#include <optional>

#include "core/error.h"
#include "core/job.h"
#include "core/names.h"
#include "storage/workspace.h"

namespace caravan::files {
namespace {

/// Calls an ADBC function, and throws its error.
template <typename Function, typename... Arguments>
void Call(std::string_view context, Function function, Arguments... arguments) {
  AdbcError error{};
  const AdbcStatusCode status = function(arguments..., &error);
  const std::string message = error.message != nullptr ? error.message : "DuckDB failed";
  if (error.release != nullptr) error.release(&error);
  if (status == ADBC_STATUS_OK) return;
  if (message.starts_with("Out of Memory")) {
    throw Error(fmt::format("{}: DuckDB ran out of memory", context), "allow more with --memory");
  }
  // What follows quotes a statement that the user never wrote.
  throw Error(fmt::format("{}: {}", context, Trim(message.substr(0, message.find("\nLINE ")))));
}

/// Owns an ADBC database, connection or statement.
template <typename T, AdbcStatusCode (*Release)(T*, AdbcError*)>
struct Handle : T {
  Handle() : T{} {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Release(this, nullptr); }
};
using Database = Handle<AdbcDatabase, AdbcDatabaseRelease>;
using Connection = Handle<AdbcConnection, AdbcConnectionRelease>;
using Statement = Handle<AdbcStatement, AdbcStatementRelease>;

std::unique_ptr<Database> OpenDatabase(int64_t memory, const std::string& spill_folder) {
  constexpr std::string_view kContext = "cannot start DuckDB";
  const std::pair<const char*, std::string> options[] = {
      {"driver", "libduckdb.so"},
      {"entrypoint", "duckdb_adbc_init"},
      {"autoinstall_known_extensions", "false"},
      {"autoload_known_extensions", "false"},
      {"threads", "1"},
      {"memory_limit", fmt::format("{}B", memory)},
      {"temp_directory", spill_folder},
  };
  auto database = std::make_unique<Database>();
  Call(kContext, AdbcDatabaseNew, database.get());
  for (const auto& [key, value] : options) {
    Call(kContext, AdbcDatabaseSetOption, database.get(), key, value.c_str());
  }
  Call(kContext, AdbcDatabaseInit, database.get());
  return database;
}

Database& SharedDatabase() {
  // Never closed, since by then the library's own statics may be gone.
  static Database* const kDatabase = OpenDatabase(int64_t{2} << 30, "").release();
  return *kDatabase;
}

}  // namespace

struct DuckDb::State {
  std::string context;
  std::stop_token stop;
  std::optional<storage::Workspace> spill;
  std::unique_ptr<Database> own_database;
  Connection connection;
  std::optional<Statement> statement;
  std::shared_ptr<arrow::RecordBatchReader> rows;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;

  /// As the free Call(), but an interrupted statement is a cancellation.
  template <typename... Arguments>
  void Do(Arguments... arguments) {
    try {
      Call(context, arguments...);
    } catch (const Error&) {
      ThrowIfStopped(stop);
      throw;
    }
  }

  AdbcStatement* NewStatement() {
    ThrowIfStopped(stop);
    rows.reset();
    Do(AdbcStatementNew, &connection, &statement.emplace());
    return &*statement;
  }
};

DuckDb::DuckDb(std::string context, const std::stop_token& stop)
    : DuckDb(std::move(context), stop, 0) {}

DuckDb::DuckDb(std::string context, const std::stop_token& stop, int64_t memory)
    : state_(std::make_unique<State>()) {
  state_->context = std::move(context);
  state_->stop = stop;
  if (memory > 0) {
    storage::Workspace& spill = state_->spill.emplace(std::filesystem::temp_directory_path());
    storage::Workspace::Sweep(spill.parent());
    state_->own_database = OpenDatabase(memory, spill.path());
  }
  AdbcConnection* connection = &state_->connection;
  state_->Do(AdbcConnectionNew, connection);
  state_->Do(AdbcConnectionInit, connection,
             memory > 0 ? state_->own_database.get() : &SharedDatabase());
  state_->on_stop.emplace(stop, [connection] { AdbcConnectionCancel(connection, nullptr); });
  Run("SET TimeZone = 'UTC'");
}

DuckDb::~DuckDb() = default;

std::shared_ptr<arrow::Schema> DuckDb::Run(const std::string& sql) {
  AdbcStatement* statement = state_->NewStatement();
  state_->Do(AdbcStatementSetSqlQuery, statement, sql.c_str());
  ArrowArrayStream stream{};
  state_->Do(AdbcStatementExecuteQuery, statement, &stream, nullptr);
  state_->rows = Unwrap(arrow::ImportRecordBatchReader(&stream), state_->context);
  return state_->rows->schema();
}

std::shared_ptr<arrow::RecordBatch> DuckDb::Next() {
  auto batch = state_->rows->Next();
  ThrowIfStopped(state_->stop);
  return Unwrap(std::move(batch), state_->context);
}

std::string DuckDb::Text(const std::string& sql) {
  Run(sql);
  const auto batch = Next();
  return static_cast<const arrow::StringArray&>(*batch->column(0)).GetString(0);
}

void DuckDb::Load(const std::string& table, const std::shared_ptr<arrow::RecordBatch>& rows,
                  bool anew) {
  if (anew) Run("DROP TABLE IF EXISTS " + QuoteName(table));
  AdbcStatement* statement = state_->NewStatement();
  state_->Do(AdbcStatementSetOption, statement, ADBC_INGEST_OPTION_TARGET_TABLE, table.c_str());
  state_->Do(AdbcStatementSetOption, statement, ADBC_INGEST_OPTION_TEMPORARY,
             ADBC_OPTION_VALUE_ENABLED);
  state_->Do(AdbcStatementSetOption, statement, ADBC_INGEST_OPTION_MODE,
             anew ? ADBC_INGEST_OPTION_MODE_CREATE : ADBC_INGEST_OPTION_MODE_APPEND);
  ArrowArrayStream stream{};
  Check(arrow::ExportRecordBatchReader(Unwrap(arrow::RecordBatchReader::Make({rows})), &stream));
  state_->Do(AdbcStatementBindStream, statement, &stream);
  state_->Do(AdbcStatementExecuteQuery, statement, nullptr, nullptr);
}

std::string DuckDb::Literal(std::string_view text) {
  std::string literal = "'";
  for (const char c : text) literal.append(c == '\'' ? 2 : 1, c);
  return literal + "'";
}

}  // namespace caravan::files
