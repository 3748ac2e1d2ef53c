#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/names.h"

namespace caravan {

inline constexpr size_t kMaxColumns = 1600;  // PostgreSQL's own limit.

struct Column {
  std::string name;
  /// The PostgreSQL type as format_type() spells it: `numeric(15,2)`, `sales.status`.
  std::string type;
  /// What the values are made of: `type`, with a domain replaced by its base and an enum by text.
  std::string base_type;
  /// The form of the values in a typed file. A batch may hold them as text instead: see Batch.
  std::shared_ptr<arrow::DataType> arrow_type;
  bool not_null = false;
  bool generated = false;  // Computed by the server, so never loaded.
  bool cast = false;       // The user chose the type.
  std::string comment;
  /// Stays the same through a rename, and is never used again; 0 where only the name tells.
  int number = 0;
  /// What the rows that were there when the column was added hold in it, as text.
  std::optional<std::string> missing;
};

/// What only a database knows of a table: defaults, indexes, partitions.
struct Definition;

/// The shape of the rows that a Source gives.
struct Table {
  TableName name;  // Empty for a query or standard input.
  std::vector<Column> columns;
  std::vector<std::string> primary_key;
  std::string comment;
  /// The order of the rows is the user's (a file, a query), and a file must keep it.
  bool ordered = false;
  int64_t weight = 0;  // Roughly its bytes in a database, so that a Sink can choose its route.
  std::shared_ptr<const Definition> definition;  // Null unless the rows come from a table.

  /// The column of that exact name, else the one that differs only in case, spaces and
  /// punctuation ("Order ID" for order_id). Throws if several do.
  [[nodiscard]] std::optional<size_t> Find(std::string_view column) const;
  /// As Find(), but throws, listing the columns, if there is none.
  [[nodiscard]] size_t Require(std::string_view column) const;

  /// By their exact names.
  [[nodiscard]] bool HasAll(const std::vector<std::string>& names) const;
  [[nodiscard]] std::vector<std::string> column_names() const;

  /// Just those columns, in that order; all if `names` is empty. Loses a key that is not whole.
  [[nodiscard]] Table Select(const std::vector<std::string>& names) const;
};

}  // namespace caravan
