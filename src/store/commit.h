#pragma once

// What a store's log holds. docs/store-format.md describes the same as JSON.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/change_set.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/names.h"

namespace caravan::store {

/// Commits are numbered from 1. Version 0 is the empty store.
using Version = int64_t;

/// A file of the store is missing, or is not as it was written.
class Damage : public Error {
 public:
  explicit Damage(const std::string& message)
      : Error(message, "`caravan verify STORE` lists all damage; a second site may have the file") {
  }
};

/// A Parquet file.
struct File {
  std::string path;  // Relative to the store.
  int64_t bytes = 0;
  int64_t rows = 0;
  int groups = 0;
  std::string checksum;

  bool operator==(const File&) const = default;
};

/// A table's definition or a schema's objects: some bytes of a file that holds many.
struct Blob {
  std::string path;
  int64_t offset = 0;
  int64_t bytes = 0;
  std::string checksum;  // Equal for equal contents.
};

/// The rows of one partition, or of a whole table.
struct Part {
  TableName name;     // Empty for a whole table.
  std::string proof;  // If not empty, the rows are the same for as long as the source's is.
  std::vector<File> files;
};

struct Changes {
  ChangeSet set;
  std::vector<File> files;  // With the shape `set.RowsFor(table)`.
};

/// How far a table has come through its ETL job's diffs.
struct DiffMark {
  std::string column;
  std::string value;  // That of the diff itself, or the highest in the table.
  TableName table;    // The diff table, if the entry's changes are just its rows.
};

/// What one version says of one table.
struct Entry {
  enum class Kind : std::uint8_t { kSnapshot, kChanges, kDropped };

  std::string table;  // Its id, which outlasts a rename. RandomId() for a new one.
  TableName name;
  Kind kind = Kind::kSnapshot;
  Version parent = 0;  // The version of the table's previous entry.
  std::string producer;
  std::string stream;  // The tables of one stream are published together.
  Blob definition;
  std::vector<Part> parts;       // Of a snapshot.
  std::vector<Changes> changes;  // To be applied in turn. None if only the definition changed.
  std::string proof;             // As a part's, for the whole table.
  std::optional<DiffMark> diff;

  // From its commit.
  Version version = 0;
  std::string commit;
  Time time;

  [[nodiscard]] std::vector<File> files() const;
};

/// A snapshot made in the store itself, which equals the table at an earlier version.
struct Rebase {
  Entry base;            // With the version, commit and time of the entry that it equals.
  Version replaces = 0;  // The base that it was made from.
  int64_t links = 0;     // How many entries of changes it takes in.
};

/// A producer that captures without end.
struct Stream {
  Version version = 0;   // Of its latest commit. A new commit gives the one that it follows.
  std::string position;  // Whatever it needs to go on from there.
  /// False while its tables do not show one moment of the source, as during a recopy.
  bool whole = true;
  Version published = 0;  // The latest version at which it was whole. Set by the store.
};

struct Commit {
  std::string command;  // That made it: `backup`, `replicate`, `rebase`, `expire`.
  std::vector<Entry> entries;
  std::map<std::string, Blob> schemas;  // An empty Blob says that the schema is gone.
  std::map<std::string, Stream> streams;
  std::vector<Rebase> rebases;
  Version floor = 0;                // If not 0, earlier versions are given up.
  std::vector<std::string> fenced;  // Authors whose files are about to be deleted.
  std::vector<std::string> purged;  // Dropped tables that are given up.

  // Set by the store.
  Version version = 0;
  std::string id;
  std::string previous;  // The id of the commit before.
  std::string site;      // Of the copy of the store that it was first written to.
  Time time;             // Later than the one before, whatever the clocks say.

  /// Those of `entries` and `rebases`.
  [[nodiscard]] std::vector<const Entry*> all_entries() const;
  /// Of all the data files that it refers to.
  [[nodiscard]] std::vector<std::string> paths() const;
};

}  // namespace caravan::store
