#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/job.h"
#include "core/source.h"
#include "files/format.h"

namespace caravan::files {

struct ReadOptions {
  std::optional<FileKind> kind;  // Unset: from each file's name.
  CsvOptions csv;
  std::optional<char> decimal_mark;  // '.' or ',', from --decimal. Unset: the values must show it.
  Selection selection;               // `where` and `query` are DuckDB's SQL over a table called t.

  /// The table that the rows are bound for, if it exists. Text files take its types in place of
  /// inferred ones, and its column names if they have no header.
  std::optional<Table> target;
  /// Applies the user's --cast to a table. Text files call it on the types that they inferred,
  /// before they read any cell for its type.
  std::function<void(Table&)> cast;
};

/// The files that make up one table.
struct FileSet {
  TableName name;    // From the file's or folder's name.
  std::string path;  // A file, a glob, a folder or `-`.
};

/// What `path` holds: one table, or several if it is a folder of them. Throws if it holds none.
std::vector<FileSet> FindTables(const std::string& path, const ReadOptions& options,
                                const std::stop_token& stop = {});

/// Reads just enough to know the table's shape.
std::unique_ptr<Source> OpenSource(const FileSet& files, const ReadOptions& options, Job& job);

/// Applies the selection's columns, `where` and `query` to any source, as they apply to files.
std::unique_ptr<Source> Select(std::unique_ptr<Source> source, const Selection& selection,
                               Job& job);

}  // namespace caravan::files
