#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/source.h"
#include "warehouse/warehouse.h"

namespace caravan::warehouse {

/// Reads many tables as of one moment, where one that fails leaves the others readable. Use it from
/// one thread, and not while its sources are being read. It must outlive them.
class Backup {
 public:
  struct Left {
    TableName name;
    std::string reason;
  };

  struct Survey {
    /// Each with its own rows only: an inheritance child is a table, and a partition is not.
    std::vector<Table> tables;
    std::vector<Left> unreadable;
    std::vector<Left> passed_over;       // What was chosen, but whose rows no backup keeps.
    std::vector<std::string> unmatched;  // The names and patterns that nothing answers to.
    std::optional<Table> diff_table;
  };

  struct Part {
    TableName name;     // Of a leaf partition. Empty for a table that is read as a whole.
    std::string proof;  // If not empty, it changes whenever the stored rows may have.
    int64_t bytes = 0;
  };

  /// NULL is nullopt.
  using Row = std::vector<std::optional<std::string>>;

  virtual ~Backup() = default;

  /// Locks the tables and takes the snapshot, in a constant number of queries. `diff_table` may be
  /// empty. The methods below take a table's place in the survey, where the diff table comes last.
  virtual Survey Begin(const TableChoice& choice, const std::string& diff_table) = 0;

  /// Those of `names` that no table or partition has.
  virtual std::set<TableName> FindGone(const std::vector<TableName>& names) = 0;

  /// Each row of the table is in exactly one.
  virtual std::vector<Part> ListParts(size_t table) = 0;
  /// A source that fails alone throws Unreadable.
  virtual std::unique_ptr<Source> OpenPart(size_t table, size_t part) = 0;
  virtual std::unique_ptr<Source> OpenRows(size_t table, const Selection& selection) = 0;

  /// The table's rows, for a FROM clause.
  virtual std::string RowsSql(size_t table) = 0;
  /// Runs a query under the snapshot. Throws Unreadable if the server refuses it.
  virtual std::vector<Row> Ask(const std::string& sql) = 0;

  /// Lets go of the snapshot and the locks, once every source is destroyed. Throws if they were
  /// lost before, since what was read then proves nothing.
  virtual void End() = 0;
};

}  // namespace caravan::warehouse
