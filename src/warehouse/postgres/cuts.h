#pragma once

// Cutting a scan into pieces, each of which is some queries. Every cut is open at its ends and has
// a place for NULL, so each row is in exactly one piece whatever has changed since it was planned.

#include <optional>
#include <string>
#include <vector>

#include "warehouse/postgres/copy_source.h"
#include "warehouse/postgres/sharing.h"
#include "warehouse/shared_read.h"

namespace caravan::postgres {

/// The rows of one part of a scan that meet a condition.
struct Portion {
  const Scan* scan = nullptr;
  size_t part = 0;
  std::string condition;
  PageRange pages;

  /// `FROM … WHERE …`
  [[nodiscard]] std::string FromSql() const;
};

/// All the rows of `scan`, which has one part.
inline std::string FromSql(const Scan& scan, std::string condition = {}) {
  return Portion{&scan, 0, std::move(condition)}.FromSql();
}

/// How many pieces suit a table if the user has not said.
int CountPieces(const Scan& scan, const Sharing& sharing, int slots);

/// Whether the server is sure that an expression of the table's columns gives a row the same value
/// in every session. `session` is used up.
bool IsImmutable(pg::Connection session, const Table& table, const std::string& expression);

/// The distinct values of a column, in order and with NULL last. `whole` has one part.
std::vector<std::optional<std::string>> FindValues(const Scan& whole, const std::string& column);

/// The portions of each of the outline's pieces. `whole` has one part, and `located` the same rows.
std::vector<std::vector<Portion>> CutScan(const Scan& whole, const std::vector<Scan>& located,
                                          const warehouse::Cut& cut,
                                          const warehouse::Outline& outline,
                                          const Sharing& sharing);

}  // namespace caravan::postgres
