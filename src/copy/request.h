#pragma once

#include <optional>
#include <string>

#include "files/read/open.h"
#include "store/moment.h"
#include "warehouse/warehouse.h"

namespace caravan::copy {

/// Two places, and which rows of the first correspond to which table of the second: what `copy`
/// and `verify` have in common.
struct Request {
  std::string from;  // A database URL or a path.
  std::string to;
  warehouse::TableChoice choice;
  Selection selection;
  std::string into;
  std::string into_schema;
  std::vector<std::string> key;
  std::vector<std::string> casts;
  std::optional<files::FileKind> format;
  files::CsvOptions csv;
  std::optional<char> decimal_mark;
  warehouse::Access access;
  store::Moment moment;  // Of a place that is a store.

  /// Whether the user asked for a set of tables, even if it turns out to have one.
  [[nodiscard]] bool names_many_tables() const;
  /// The name at the second place of a table of the first.
  [[nodiscard]] TableName TargetName(const TableName& source) const;
  /// What --format says of each place. Between files, it is for the one whose name does not tell.
  [[nodiscard]] std::optional<files::FileKind> from_format() const;
  [[nodiscard]] std::optional<files::FileKind> to_format() const;

  [[nodiscard]] files::ReadOptions ReadAs(std::optional<files::FileKind> kind) const {
    return {.kind = kind, .csv = csv, .decimal_mark = decimal_mark, .selection = selection};
  }

  /// The tables in the files at `from`. If there is just one, --table is taken for --into.
  std::vector<files::FileSet> FindFiles(const std::stop_token& stop);
  /// Throws if --into would have to name several tables.
  void RequireOneIfRenamed(size_t tables) const;
};

}  // namespace caravan::copy
