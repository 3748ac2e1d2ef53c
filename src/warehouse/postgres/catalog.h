#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/definition.h"
#include "core/job.h"
#include "pg/connection.h"
#include "warehouse/warehouse.h"

namespace caravan::postgres {

/// A table being read from the catalog, whose definition may still be added to.
struct Draft {
  Table table;
  std::shared_ptr<Definition> definition;
  bool has_shards = false;  // Other relations hold its rows, even if it is not distributed.
};

/// Where the catalogs of PostgreSQL's versions and relatives differ: SQL for pg_class row `c`.
struct Dialect {
  int version = 0;
  std::string is_partition;
  std::string is_heap;
  std::string is_stored = "true";  // False for a table whose rows are outside the database.
  std::string bytes = "pg_relation_size(c.oid)";
  /// Add what only a cluster has: distribution and storage, and the sizes on its nodes.
  std::function<void(pg::Connection&, std::span<Draft>)> read_layouts;
  std::function<void(pg::Connection&, std::span<Draft>)> read_sizes;
  /// By OID, for each member that can have one: a text that changes whenever its rows may have.
  std::function<std::map<uint32_t, std::string>(pg::Connection&, std::span<const Draft>)>
      read_proofs;

  /// Whether DDL may be sent among other statements in one text.
  bool takes_scripts = true;
  /// Makes the SET LOCALs that follow hold on every node.
  std::vector<std::string> share_settings;
  /// Opens a transaction that changes both tables and what is around them.
  std::vector<std::string> before_ddl;
  /// How many samples ANALYZE takes of such a table, if not one.
  std::function<int64_t(const Definition&)> count_samples;
  /// What to run before and after the types of `columns` change, if the server needs any help.
  struct Detour {
    std::vector<std::string> before;
    std::vector<std::string> after;
  };
  std::function<Detour(const Table& table, std::span<const std::string> columns)> retype;
  /// For a table with Definition::classic_partitions: the action of ALTER TABLE that adds a
  /// source's partition or drops one of its own. Empty if there is none.
  std::function<std::string(const Definition& table, const Definition::Member& partition,
                            bool adds)>
      repartition;

  static Dialect For(int version);

  /// `modern` from that version on, `otherwise` before.
  [[nodiscard]] std::string Since(int first, std::string modern, std::string otherwise) const {
    return version >= first ? std::move(modern) : std::move(otherwise);
  }
};

struct Relation {
  uint32_t oid = 0;
  TableName name;
  bool lockable = false;  // By LOCK TABLE, with this role's privileges.
};

/// How much of a Definition is read. With many partitions, less is far quicker.
enum class Detail : std::uint8_t {
  kColumns,  // Columns, keys, distribution and the members' names.
  kSource,   // Those, and the members' sizes.
  kTarget,   // kColumns, and what a change of rows touches: sequences, triggers, other tables.
  kWhole
};

std::optional<Relation> FindRelation(pg::Connection& connection, const TableName& name);
/// The same for each name, in one query.
std::vector<std::optional<Relation>> FindRelations(pg::Connection& connection,
                                                   std::span<const TableName> names);

/// Each name's table, if there is one, in a constant number of queries. Begins a transaction of
/// its own if `connection` is in none.
std::vector<std::optional<Table>> DescribeTables(pg::Connection& connection, const Dialect& dialect,
                                                 std::span<const TableName> names);

/// A name must exist, and may be a view's. A pattern must match, and matches only tables; it
/// leaves partitions to their root.
std::vector<Relation> ChooseRelations(pg::Connection& connection, const Dialect& dialect,
                                      const warehouse::TableChoice& choice, Job& job);

/// Reads any number of tables in a constant number of queries. Call it inside a transaction.
std::vector<Draft> ReadTables(pg::Connection& connection, const Dialect& dialect,
                              std::span<const Relation> relations, Detail detail = Detail::kWhole);

/// Gives each field its type's name, base type and Arrow form. Use it under QualifiedNames.
std::vector<Column> ResolveTypes(pg::Connection& connection,
                                 std::span<const pg::Result::Field> fields);

/// Makes the catalog's functions qualify every name, until End(). For use inside a transaction.
class QualifiedNames {
 public:
  QualifiedNames(pg::Connection& connection, const Dialect& dialect);
  void End();

 private:
  pg::Connection& connection_;
  std::string restore_;
};

/// `{1,2,3}`, for a parameter that is an array.
template <typename Range>
std::string NumberArray(const Range& numbers) {
  return fmt::format("{{{}}}", fmt::join(numbers, ","));
}

/// Fills in each one's position and, where only the sequence itself has them, its options.
void ReadPositions(pg::Connection& connection, const Dialect& dialect,
                   std::span<Definition::Sequence* const> sequences);

/// The elements of a text[] that has one dimension and no NULLs. NULL itself has none.
std::vector<std::string> TextsOf(pg::Row row, int column);

/// Sets the bytes of the members that `sizes` lists by OID.
void SetSizes(const pg::Result& sizes, std::span<Draft> drafts);

/// The OIDs of all the tables' members, as such a parameter.
std::string MemberOids(std::span<const Draft> drafts);

}  // namespace caravan::postgres
