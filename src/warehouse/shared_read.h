#pragma once

// One read of a table or a query, whose pieces are read by other processes.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "warehouse/warehouse.h"

namespace caravan::warehouse {

/// Where the rows are.
struct Subject {
  TableName table;
  std::string query;        // In place of a table.
  std::string setup;        // SQL that each session runs first.
  int timeout_seconds = 0;  // For each statement.
  /// The user vouches that the query, view and hash give the same each time they see the same data.
  bool is_deterministic = false;
  std::string scratch_schema;  // For a copy of the rows; by default the current one.
};

/// Which of them, as pieces of SQL.
struct Wanted {
  std::vector<Column> columns;  // With none, the batches just count the rows.
  std::string where;
  std::optional<int64_t> limit;  // Each piece may stop there.
  /// If there are any, one for each column: first what to group by, then the aggregates.
  std::vector<std::string> totals;
  std::vector<std::string> groups;  // The columns that those first ones are made of.
};

/// How to cut them. With nothing set: by segment, shard or range of pages.
struct Cut {
  int count = 0;
  std::string column;  // Into `count` ranges, or else by value.
  std::string lower;   // Spread the ranges evenly between these, whatever the rows are.
  std::string upper;
  std::string hash;  // An expression, to go with `count`.
  int slots = 1;     // How many pieces can be read at once.

  [[nodiscard]] bool is_given() const { return count > 0 || !column.empty(); }
  [[nodiscard]] bool is_by_value() const { return count == 0 && !column.empty(); }
};

/// What is settled before there is a snapshot, and holds for any.
struct Outline {
  enum class Way : std::uint8_t {
    kShared,   // The readers import the snapshot.
    kCopied,   // They cannot, and read a hidden copy of the rows.
    kRelayed,  // There is one piece, which the holder of the snapshot reads.
  };

  Way way = Way::kShared;
  int pieces = 1;
  /// Of a cut by value, each piece's. The last also takes any that has come since,
  std::vector<std::optional<std::string>> values;
  bool refuses_new_values = false;  // unless the caller relies on them.
  std::optional<int64_t> rows;      // Estimates, where there is ground for them.
  std::optional<int64_t> bytes;
};

/// All that another process needs to read some of the rows, as often as it likes.
struct Piece {
  /// For the route by pages: all the rows on some pages of the relation.
  struct Pages {
    int64_t count = 0;  // All that it has; 0 if only the SQL gives the rows.
    int64_t from = 0;
    int64_t to = -1;  // -1 for all the rest.
  };

  struct Read {
    std::string host;
    std::string port;
    std::string ip;
    std::string snapshot;
    std::string sql;
    std::string schema;  // Of the relation that it reads, unless that is a query.
    std::string name;
    uint32_t oid = 0;
    Pages pages;
  };

  std::vector<Read> reads;
  std::vector<std::string> key;  // Of the table's distribution.
  int64_t bytes = 0;
};

struct Description {
  Table table;
  bool is_utf8 = false;  // The database's encoding.
};

/// Holds the snapshot and the locks, or the copy, for as long as it lives.
class SharedRead {
 public:
  static Description Describe(Warehouse& warehouse, const Subject& subject);
  /// Holds nothing afterwards.
  static Outline Plan(Warehouse& warehouse, const Subject& subject, const Wanted& wanted,
                      const Cut& cut);
  /// Throws unless the subject still has the `known` columns. Calls `locked` once it has no more
  /// locks to wait for.
  static std::unique_ptr<SharedRead> Open(Warehouse& warehouse, const Subject& subject,
                                          const std::vector<Column>& known, const Wanted& wanted,
                                          const Cut& cut, const Outline& outline,
                                          const std::function<void()>& locked);

  virtual ~SharedRead() = default;

  /// nullopt if only Relay() can give its rows.
  virtual std::optional<Piece> Share(size_t piece) = 0;
  /// Reads a piece here.
  virtual void Relay(size_t piece, const BatchHandler& handle) = 0;
  /// Whether another session is waiting for one of its locks.
  virtual bool IsInTheWay() = 0;
};

/// Connects to the server that a read names.
using Opener = std::function<std::unique_ptr<Warehouse>(const Piece::Read&)>;

/// Hands over the rows of `piece`, and returns the route that they took. Returns nullopt, before
/// any row, if DDL is queued behind the SharedRead: waiting would be a deadlock that the server
/// cannot see, so the piece must be relayed.
std::optional<Route> ReadPiece(const Opener& open, const Subject& subject,
                               const std::vector<Column>& columns, const Piece& piece, Job& job,
                               const BatchHandler& handle);

}  // namespace caravan::warehouse
