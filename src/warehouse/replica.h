#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "changes/fold.h"
#include "core/error.h"
#include "core/source.h"

namespace caravan::warehouse {

/// What tells a table from what it was.
struct Seal {
  uint32_t relation = 0;
  std::string shape;    // Changes with its columns.
  std::string witness;  // Changes whenever its rows may have, as far as the warehouse shows that.
  int64_t writes = 0;   // How many the statistics show, once those of appliers are all counted.

  bool operator==(const Seal&) const = default;
};

/// Says which entry of which store a table's rows are. It is written with those rows.
struct Marker {
  enum class Stop : std::uint8_t {
    kNone,
    kPaused,
    kPinned,
    kFed,  // A diff table, whose rows now come with its main table's.
  };

  TableName table;
  std::string store;
  std::string source;  // The table's id in the store,
  TableName source_name;
  int64_t version = 0;
  std::string commit;
  std::string definition;  // Its checksum.
  Stop stop = Stop::kNone;
  bool held = false;
  std::string problem;  // Of the last try to go on from here.
  Seal seal;
  bool is_recent = false;  // The statistics may not show its writes yet.
};

/// What a name leads to.
struct Found {
  /// Whether its rows are still those of its marker.
  enum class Trust : std::uint8_t {
    kUntouched,
    kUnwatched,  // Nothing was seen, but not every write would be.
    kSuspect,    // Something happened to it, which may have been harmless.
    kWritten,
  };

  TableName name;
  std::optional<Marker> marker;  // There may be one without a table.
  bool exists = false;
  bool is_table = false;
  bool has_rows = true;  // Looked at only if its marker may not be for them.
  Trust trust = Trust::kUnwatched;
  Seal seal;
  std::vector<uint32_t> members;  // Itself and its partitions.
  int64_t triggers = 0;           // With those of foreign keys.

  [[nodiscard]] bool is_as_marked() const {
    return marker && exists && marker->seal.relation == seal.relation;
  }
  [[nodiscard]] bool is_reshaped() const { return marker && marker->seal.shape != seal.shape; }
};

/// What was decided for a whole database.
struct Controls {
  bool promoted = false;
  bool paused = false;  // For one store,
  bool whole = false;   // all of whose tables it is meant to have.
};

/// A diff's rows, for the target's own diff table.
struct Landing {
  TableName table;
  std::string column;
  std::string value;
  Reopen rows;
};

/// The next step of one table.
struct Update {
  enum class Kind : std::uint8_t {
    kMark,     // Its rows stay.
    kChanges,  // By `steps`.
    kLoad,     // From `rows`. The table is made if it is missing, and kept if it can be.
    kRebuild,  // Likewise, but it is made anew.
    kDrop,
  };

  Kind kind = Kind::kMark;
  Found found;
  Marker marker;                // Afterwards. If it has another name, the table is renamed.
  bool forgets = false;         // It has no marker afterwards.
  std::optional<Table> before;  // The source's definition at the old marker, if that is known.
  Table after;
  bool drops_columns = false;  // Those that the source has dropped.
  bool overrules = false;      // A pause or promotion does not stop it.

  std::vector<std::function<changes::Step()>> steps;
  /// The source's partitions whose rows are as they were.
  std::vector<TableName> unchanged;
  /// Leaves out the partitions that it is given, which are some of those.
  std::function<std::unique_ptr<Source>(std::span<const TableName>)> rows;
  std::vector<Landing> landings;

  /// Called, with writers locked out, if the table's rows may not be what its marker says; or if
  /// it `must_vouch`. Throws Drift unless they are right. Without it, any rows may be overwritten.
  std::function<void(const Reopen& rows)> vouch;
  bool must_vouch = false;

  [[nodiscard]] bool redefines() const {
    return before && found.marker->definition != marker.definition;
  }
};

struct Updated {
  Found found;  // Under its new name.
  int64_t rows = 0;
};

/// A failure that is one table's.
class TableError : public Error {
 public:
  TableError(TableName table, const std::string& message, std::string hint = {})
      : Error(message, std::move(hint)), table_(std::move(table)) {}

  [[nodiscard]] const TableName& table() const { return table_; }

 private:
  TableName table_;
};

/// Its rows are not what they should have been.
class Drift : public TableError {
 public:
  using TableError::TableError;
};

/// It cannot follow a change of definition, but could be made anew.
class Unalterable : public TableError {
 public:
  using TableError::TableError;
};

/// Tables, markers or controls are no longer as they were found. Look again.
class Overtaken : public Error {
 public:
  using Error::Error;
};

/// A database as the target of stores. Use it from one thread. After an error it is good for
/// nothing more.
class Replica {
 public:
  virtual ~Replica() = default;

  // These change nothing.

  /// Of all stores.
  virtual std::vector<Marker> Markers() = 0;
  virtual Controls ReadControls(const std::string& store) = 0;
  /// With the schema that the search path gives it.
  virtual TableName Qualify(const TableName& name) = 0;
  /// In a constant number of catalog queries.
  virtual std::vector<Found> Inspect(std::span<const TableName> names) = 0;
  /// Whether a table can go from one definition to the other without being made anew.
  [[nodiscard]] virtual bool CanAlter(const Table& before, const Table& after) const = 0;
  /// If so, tables with foreign keys between them should be published together.
  [[nodiscard]] virtual bool enforces_foreign_keys() const = 0;

  /// Makes all the updates in one transaction, and returns how each went.
  virtual std::vector<Updated> Publish(std::span<const Update> updates) = 0;
  /// Runs `work` while no other applier makes types, schemas or views.
  virtual void Alone(const std::function<void()>& work) = 0;

  /// Stores the stop and the problem of each marker that still has the same commit.
  virtual void Annotate(std::span<const Marker> markers, bool with_stops) = 0;
  /// Once these return, no transaction that they would have stopped can commit.
  virtual void SetPaused(const std::string& store, bool paused) = 0;
  virtual void SetPromoted(bool promoted) = 0;
  virtual void SetWhole(const std::string& store) = 0;
};

}  // namespace caravan::warehouse
