#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "store/commit.h"
#include "warehouse/warehouse.h"

namespace caravan::store {
class Store;
}

namespace caravan::backup {

/// What an ETL job says of its change to one table.
struct Diff {
  std::string table;  // Empty if there is no diff.
  std::string column;
  std::string value;
  std::string previous;
  std::optional<int64_t> rows;
  std::string delete_filter;
  bool invalid = false;
};

struct Request {
  std::string database;
  std::string store;
  warehouse::Access access;
  warehouse::TableChoice choice;
  std::vector<std::string> partitions;
  std::vector<std::string> key;
  Diff diff;
  int64_t max_chain = 0;
  bool full = false;
  bool take_over = false;
  bool dry_run = false;
  bool on_segments = false;
  std::string segment_program;
  /// Reads no table: it just keeps the schemas' objects, and records the tables that are gone.
  bool outline = false;

  [[nodiscard]] bool has_diff() const { return !diff.table.empty(); }
};

/// What became of one table. In a dry run, what would.
struct TableOutcome {
  enum class Kind : std::uint8_t { kSnapshot, kChanges, kUnchanged, kDropped, kFailed };

  TableName name;
  Kind kind = Kind::kSnapshot;
  std::string reason;
  Route route;               // Of its largest part.
  int64_t source_bytes = 0;  // Of the parts that were read.
  int64_t read = 0;
  int64_t rows = 0;  // In its new files.
  int64_t bytes = 0;
  int64_t taken = 0;  // Parts.
  int64_t reused = 0;
};

struct Outcome {
  struct Left {
    std::string name;
    std::string what;
  };

  std::string store;
  store::Version version = 0;  // The store's latest, if there was nothing to commit.
  bool committed = false;
  std::vector<TableOutcome> tables;
  std::vector<std::string> schemas;
  std::vector<Left> not_kept;
  std::vector<Left> failed;  // Tables and schemas.
  std::vector<TableName> rebased;
};

/// Reads the tables under one snapshot and makes one commit, without those that fail. If it
/// throws, nothing was committed, unless the Error is kOutcomeUnknown.
Outcome Backup(Request request, Job& job);
/// The same for a store that is open, which may be a view of just the tables that are named.
Outcome Backup(Request request, store::Store& store, Job& job);

}  // namespace caravan::backup
