#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/table.h"
#include "files/read/file_reader.h"

namespace caravan::files {

/// A SELECT over the table `t`, as DuckDB parses it.
class SqlSyntax {
 public:
  /// Throws Error(kUsage), starting with `option`, unless `sql` is one SELECT.
  SqlSyntax(const std::string& sql, Table table, std::string option, std::stop_token stop);

  /// The columns of `t` that it may read: at least one, in the table's order.
  [[nodiscard]] std::vector<std::string> UsedColumns() const;

  /// The column of `t` that the result's column of that name is, if it comes through untouched.
  [[nodiscard]] std::optional<Column> Untouched(const std::string& result) const;

  /// Rules out the parts of `t` in which no row can pass the WHERE clause. Null if none can be.
  [[nodiscard]] Pruner MakePruner() const;

  /// Values of which a row must have one in `column`, of integers, text or bytes, to pass the WHERE
  /// clause. nullopt if there may be others.
  [[nodiscard]] std::optional<std::vector<std::string>> OnlyValues(const Column& column) const;

  /// Whether it has nothing after its WHERE clause.
  [[nodiscard]] bool ends_at_where() const;

 private:
  [[nodiscard]] const nlohmann::json& select() const;
  [[nodiscard]] bool ReadsOnlyT() const;

  std::shared_ptr<const nlohmann::json> tree_;
  Table table_;
  std::string option_;
  std::stop_token stop_;
};

}  // namespace caravan::files
