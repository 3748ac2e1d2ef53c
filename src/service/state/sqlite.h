#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/clock.h"

struct sqlite3;
struct sqlite3_stmt;

namespace caravan::service::sqlite {

/// A parameter. It does not own its text. A time is microseconds since 1970.
struct Value {
  Value(int64_t number) : held(number) {}
  Value(std::string_view text) : held(text) {}
  Value(const std::string& text) : held(std::string_view(text)) {}
  Value(Time time) : held(time.time_since_epoch().count()) {}
  template <typename T>
  Value(const std::optional<T>& value) {
    if (value) held = Value(*value).held;
  }

  std::variant<std::monostate, int64_t, std::string_view> held;
};

/// NULL reads as 0 or the empty text.
class Row {
 public:
  using Cell = std::variant<std::monostate, int64_t, std::string>;

  explicit Row(std::vector<Cell> cells) : cells_(std::move(cells)) {}

  [[nodiscard]] std::optional<int64_t> MaybeInt(size_t column) const;
  [[nodiscard]] std::optional<Time> MaybeTime(size_t column) const;
  [[nodiscard]] int64_t Int(size_t column) const { return MaybeInt(column).value_or(0); }
  [[nodiscard]] bool Bool(size_t column) const { return Int(column) != 0; }
  [[nodiscard]] Time When(size_t column) const { return MaybeTime(column).value_or(Time()); }
  [[nodiscard]] std::string Text(size_t column) const;

 private:
  std::vector<Cell> cells_;
};

/// For one thread at a time. It keeps every statement prepared, so values go in parameters: ?1, ?2.
class Connection {
 public:
  using Values = std::initializer_list<Value>;

  explicit Connection(std::string path);

  std::vector<Row> Query(std::string_view sql, Values values = {});
  /// The first row, if there is any.
  std::optional<Row> Find(std::string_view sql, Values values = {});
  /// The first cell; 0 if there is none.
  int64_t Int(std::string_view sql, Values values = {});
  /// Returns how many rows it changed.
  int64_t Run(std::string_view sql, Values values = {});
  /// Several statements, which are not kept.
  void Execute(const std::string& sql);

  [[nodiscard]] bool is_in_transaction() const;

 private:
  struct Close {
    void operator()(sqlite3* connection) const noexcept;
    void operator()(sqlite3_stmt* statement) const noexcept;
  };

  sqlite3_stmt* Prepare(std::string_view sql);
  [[noreturn]] void Fail() const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
};

}  // namespace caravan::service::sqlite
