#include "service/state/sqlite.h"

#include <sqlite3.h>

#include "core/error.h"

namespace caravan::service::sqlite {
namespace {

int Bind(sqlite3_stmt* statement, int place, const Value& value) {
  if (const auto* const number = std::get_if<int64_t>(&value.held))
    return sqlite3_bind_int64(statement, place, *number);
  const auto* const text = std::get_if<std::string_view>(&value.held);
  if (text == nullptr) return sqlite3_bind_null(statement, place);
  // A null pointer would be NULL.
  return sqlite3_bind_text64(statement, place, text->empty() ? "" : text->data(), text->size(),
                             SQLITE_STATIC, SQLITE_UTF8);
}

Row ReadRow(sqlite3_stmt* statement) {
  std::vector<Row::Cell> cells(sqlite3_column_count(statement));
  for (int column = 0; Row::Cell& cell : cells) {
    const int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER) {
      cell = static_cast<int64_t>(sqlite3_column_int64(statement, column));
    } else if (type != SQLITE_NULL) {
      const auto* const text =
          reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      cell = std::string(text, sqlite3_column_bytes(statement, column));
    }
    ++column;
  }
  return Row(std::move(cells));
}

}  // namespace

std::optional<int64_t> Row::MaybeInt(size_t column) const {
  const auto* const number = std::get_if<int64_t>(&cells_.at(column));
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

std::optional<Time> Row::MaybeTime(size_t column) const {
  const auto number = MaybeInt(column);
  return number ? std::optional(Time(std::chrono::microseconds(*number))) : std::nullopt;
}

std::string Row::Text(size_t column) const {
  const auto* const text = std::get_if<std::string>(&cells_.at(column));
  return text != nullptr ? *text : "";
}

void Connection::Close::operator()(sqlite3* connection) const noexcept {
  sqlite3_close(connection);
}

void Connection::Close::operator()(sqlite3_stmt* statement) const noexcept {
  sqlite3_finalize(statement);
}

Connection::Connection(std::string path) : path_(std::move(path)) {
  constexpr int kBusyMilliseconds = 10'000;
  sqlite3* handle = nullptr;
  const int code =
      sqlite3_open_v2(path_.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (code != SQLITE_OK) Fail();
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
}

std::vector<Row> Connection::Query(std::string_view sql, Values values) {
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> statement(Prepare(sql),
                                                                          sqlite3_reset);
  const int places = sqlite3_bind_parameter_count(statement.get());
  for (int place = 1; const Value& value : values) {
    if (place <= places && Bind(statement.get(), place, value) != SQLITE_OK) Fail();
    ++place;
  }
  std::vector<Row> rows;
  for (int code = 0; (code = sqlite3_step(statement.get())) != SQLITE_DONE;) {
    if (code != SQLITE_ROW) Fail();
    rows.push_back(ReadRow(statement.get()));
  }
  return rows;
}

std::optional<Row> Connection::Find(std::string_view sql, Values values) {
  std::vector<Row> rows = Query(sql, values);
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

int64_t Connection::Int(std::string_view sql, Values values) {
  const auto row = Find(sql, values);
  return row ? row->Int(0) : 0;
}

int64_t Connection::Run(std::string_view sql, Values values) {
  Query(sql, values);
  return sqlite3_changes64(handle_.get());
}

void Connection::Execute(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) Fail();
}

bool Connection::is_in_transaction() const { return sqlite3_get_autocommit(handle_.get()) == 0; }

sqlite3_stmt* Connection::Prepare(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end())
    return known->second.get();
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v3(handle_.get(), sql.data(), static_cast<int>(sql.size()),
                         SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
    Fail();
  }
  statements_[std::string(sql)].reset(statement);
  return statement;
}

void Connection::Fail() const {
  throw Error("cannot use the state file " + path_ + ": " + sqlite3_errmsg(handle_.get()));
}

}  // namespace caravan::service::sqlite
