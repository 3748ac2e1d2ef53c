#pragma once

// The text of a running statement, which the server may have cut off anywhere.

#include <optional>
#include <string>
#include <string_view>

namespace caravan::health {

/// Its start on one line, with no comments and `?` for each value: fit for a report or a log.
std::string WithoutLiterals(std::string_view sql);

bool HasValues(std::string_view sql);
/// Whether it is a query or a FETCH, and names nothing that changes rows.
bool OnlyReads(std::string_view sql);

/// What a statement sends out. If neither is known, both are empty.
struct Export {
  std::string table;    // As SQL spells it.
  std::string columns;  // With commas between them; empty for all.
  std::string query;
  bool is_copy = false;  // If not, `table` may be a view that works for hours before its first row.
};

/// Recognises COPY TO, and a SELECT of a whole table. `may_run_on_segments` rules out a COPY whose
/// end, where ON SEGMENT would be, is missing.
std::optional<Export> AsExport(std::string_view sql, bool may_run_on_segments);

}  // namespace caravan::health
