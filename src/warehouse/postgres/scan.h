#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/source.h"
#include "warehouse/postgres/snapshot.h"

namespace caravan::postgres {

/// The rows to read from a table or a query, and the snapshot to read them under.
struct Scan {
  /// Some of the rows.
  struct Part {
    std::string from;   // `ONLY "sales"."orders_2024"`, or a query in brackets.
    int64_t pages = 0;  // 0 unless it can be cut by ctid.
    int64_t bytes = 0;
    bool copyable = false;  // COPY takes it by name, which is quicker than by a query.
    TableName name;
    uint32_t oid = 0;       // 0 for a query.
    bool lockable = false;  // By LOCK TABLE, with this role's privileges.
  };

  Table table;  // Just the chosen columns.
  std::string where;
  std::vector<Part> parts;  // Each row is in exactly one.
  Part whole;               // All the rows at once, given `whole_condition`.
  std::string whole_condition;
  std::string query;         // The user's, if it gives the rows just as it stands.
  bool indivisible = false;  // `where` must run just once.
  bool sorted = false;       // A query or view whose plan does not just gather the segments' rows.
  std::shared_ptr<Snapshot> snapshot;

  [[nodiscard]] int64_t bytes() const;
  /// Makes `whole` the only part.
  void Join();
  /// The query for a part's rows, or those of them that meet `condition`.
  [[nodiscard]] std::string SelectSql(const Part& part, const std::string& condition = {}) const;
  /// What goes between COPY and TO, for the same.
  [[nodiscard]] std::string CopySubject(const Part& part, const std::string& condition = {}) const;
  /// The query for all the rows.
  [[nodiscard]] std::string SelectSql() const;
};

/// Decides which relations give a table's rows. Descendants are read with their table, unless
/// they are excluded, or are inheritance children that are `chosen` themselves.
Scan ScanTable(const Draft& draft, const Selection& selection, const std::set<TableName>& chosen,
               std::span<const TablePattern> excluded, std::shared_ptr<Snapshot> snapshot,
               Job& job);

/// Finds the sizes and OIDs of parts that are relations on the snapshot's server.
void Measure(Scan& scan);

Scan ScanQuery(const Selection& selection, const Dialect& dialect,
               std::shared_ptr<Snapshot> snapshot);

/// NULL is nullopt.
std::vector<std::vector<std::optional<std::string>>> ToCells(const pg::Result& result);

}  // namespace caravan::postgres
