#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/rights.h"
#include "core/table.h"

namespace caravan {

/// The pieces of SQL here come from the server's own functions, with every name qualified.
struct Definition {
  struct Sequence {
    TableName name;
    std::string options;                // `INCREMENT 1 MINVALUE 1 …`
    std::string type;                   // Empty where sequences have none.
    bool owned = false;                 // By the column, and so part of its table.
    std::optional<int64_t> last_value;  // Unknown if the role may not read it.
    bool is_called = false;
    Rights rights;
    std::string comment;
  };

  struct ColumnRules {
    std::string collation;
    std::string expression;  // The default, or what a generated column is computed from.
    std::string identity;    // ALWAYS, BY DEFAULT, or empty.
    std::optional<Sequence> sequence;
    std::string encoding;               // How Greenplum's column storage compresses it.
    std::vector<std::string> settings;  // `SET STATISTICS 500`, `SET STORAGE MAIN`
  };

  /// A relation that holds rows of the table: itself first, then descendants, parents first.
  struct Member {
    uint32_t oid = 0;
    TableName name;
    size_t parent = 0;
    char kind = 'r';  // As pg_class.relkind.
    bool is_partition = false;
    bool readable = false;
    bool is_heap = false;
    std::string bound;          // `FOR VALUES …`
    std::string partition_key;  // `RANGE (day)`
    std::string storage;        // `fillfactor=70`
    int64_t pages = 0;
    int64_t bytes = 0;       // With TOAST.
    std::string method;      // Its access method, unless that is heap.
    bool is_read = true;     // At a source: its rows are among the table's.
    std::string tablespace;  // Empty for the database's own.
    bool unlogged = false;
    std::string replica_identity;  // FULL, NOTHING, or empty: see also Constraint.
    bool row_security = false;
    bool forces_row_security = false;  // On its owner too.
    std::string comment;               // Of a descendant.
    Rights rights;
  };

  struct Constraint {
    /// `kIndex` and `kUniqueIndex` are plain indexes, and their `sql` starts at USING.
    enum class Kind : std::uint8_t {
      kPrimaryKey,
      kIndexed,
      kCheck,
      kIndex,
      kUniqueIndex,
      kForeignKey
    };
    Kind kind = Kind::kCheck;
    size_t member = 0;
    std::string name;
    std::string sql;
    TableName referenced;       // By a foreign key.
    std::string referenced_as;  // How `sql` spells it.
    std::string comment;
    // Of its index.
    std::string tablespace;
    std::string storage;  // Unless `sql` says it.
    bool is_replica_identity = false;
    bool is_clustered = false;

    [[nodiscard]] bool is_index() const {
      return kind == Kind::kIndex || kind == Kind::kUniqueIndex;
    }
    [[nodiscard]] bool has_index() const {
      return kind != Kind::kCheck && kind != Kind::kForeignKey;
    }
  };

  struct Policy {
    size_t member = 0;
    std::string name;
    std::string scope;               // `AS RESTRICTIVE FOR SELECT`
    std::vector<std::string> roles;  // None for PUBLIC.
    std::string conditions;          // `USING (…) WITH CHECK (…)`
    std::string comment;

    bool operator==(const Policy&) const = default;
  };

  /// An enum, domain, composite or range that the columns need, after those that it needs.
  struct UserType {
    std::string name;
    std::string schema;
    std::string create;               // Empty if Caravan cannot make it.
    std::string extension;            // That it belongs to.
    std::vector<std::string> labels;  // Of an enum, in order.
  };

  /// Another table's foreign key to this one.
  struct Referrer {
    TableName name;
    bool follows_deletes = false;  // CASCADE, SET NULL or SET DEFAULT.
  };

  /// How the rows are spread over a cluster.
  struct Distribution {
    enum class Kind : std::uint8_t { kNone, kHashed, kRandom, kReplicated };
    Kind kind = Kind::kNone;
    std::vector<std::string> key;
    int parts = 0;          // Segments or shards.
    bool routable = false;  // The types' usual hashes say where each row is, and it is only there.
  };

  uint32_t oid = 0;
  Distribution distribution;
  bool on_greenplum = false;       // Its storage options mean nothing elsewhere.
  std::string classic_partitions;  // Greenplum 6's PARTITION BY clause.
  std::vector<Member> members;
  std::map<std::string, ColumnRules> rules;  // By column.
  /// Generated columns whose values the rows lack, and which a target computes if it can.
  std::vector<Column> computed;
  std::vector<std::string> primary_key;
  std::vector<Constraint> constraints;
  std::vector<Policy> policies;
  std::vector<UserType> types;
  std::vector<Referrer> referrers;
  std::vector<std::string> dependent_views;
  bool has_parent = false;
  bool has_triggers = false;
  bool has_row_security = false;
  /// What the table has and this does not describe: "triggers", "rules".
  std::vector<std::string> left_behind;

  [[nodiscard]] bool is_hashed() const { return distribution.kind == Distribution::Kind::kHashed; }
  [[nodiscard]] bool is_replicated() const {
    return distribution.kind == Distribution::Kind::kReplicated;
  }
  [[nodiscard]] const Member& root() const { return members.front(); }
  [[nodiscard]] bool is_table() const { return root().kind == 'r' || root().kind == 'p'; }
  [[nodiscard]] bool is_partitioned() const {
    return root().kind == 'p' || (members.size() > 1 && members[1].is_partition);
  }
  /// The rows of inheritance children are read as the table's own.
  [[nodiscard]] bool includes_children() const {
    return !is_partitioned() && std::ranges::count(members, true, &Member::is_read) > 1;
  }
  /// For a statement that must not reach inheritance children, which are tables of their own.
  [[nodiscard]] std::string own_rows_sql() const {
    return (members.size() > 1 && !is_partitioned() ? "ONLY " : "") + root().name.sql();
  }
};

}  // namespace caravan
