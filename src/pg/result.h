#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/error.h"

struct pg_result;

namespace caravan::pg {

/// A statement that the server refused, in the server's own words.
class ServerError : public Error {
 public:
  explicit ServerError(const pg_result* result);

  /// The SQLSTATE; empty if the connection was lost.
  [[nodiscard]] const std::string& state() const { return state_; }
  /// Where it happened, such as `COPY orders, line 7, column qty`.
  [[nodiscard]] const std::string& context() const { return context_; }
  /// A row is at fault: a bad value or a broken constraint.
  [[nodiscard]] bool is_about_data() const;

 private:
  std::string state_;
  std::string context_;
};

/// One row of a Result, which must outlive it. NULL reads as "", 0 or false.
class Row {
 public:
  Row(const pg_result* result, int row) : result_(result), row_(row) {}

  [[nodiscard]] bool IsNull(int column) const;
  [[nodiscard]] std::string Text(int column) const;
  [[nodiscard]] int64_t Int(int column) const;
  [[nodiscard]] bool Bool(int column) const { return Text(column) == "t"; }

  // A Row is its own iterator, for range-based loops over a Result.
  Row operator*() const { return *this; }
  void operator++() { ++row_; }
  bool operator==(const Row&) const = default;

 private:
  const pg_result* result_;
  int row_;
};

/// The outcome of one statement that succeeded.
class Result {
 public:
  struct Field {
    std::string name;
    uint32_t type_oid;
    int modifier;
  };

  explicit Result(pg_result* owned) noexcept : handle_(owned) {}

  [[nodiscard]] Row begin() const { return {get(), 0}; }
  [[nodiscard]] Row end() const { return {get(), size()}; }
  [[nodiscard]] int size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  /// Throws if there is no such row.
  Row operator[](int row) const;
  /// The first column of every row.
  [[nodiscard]] std::vector<std::string> Texts() const;

  [[nodiscard]] std::vector<Field> fields() const;
  /// How many rows the statement copied or changed.
  [[nodiscard]] int64_t affected() const;

  [[nodiscard]] const pg_result* get() const { return handle_.get(); }

 private:
  struct Clear {
    void operator()(pg_result* result) const noexcept;
  };
  std::unique_ptr<pg_result, Clear> handle_;
};

}  // namespace caravan::pg
