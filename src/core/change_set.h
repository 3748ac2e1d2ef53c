#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/table.h"

namespace caravan {

/// What a row of a change set does to its key. The numbers are stored.
enum class Action : std::uint8_t {
  kInsert = 1,   // The table has no such key: if it has, it has drifted.
  kUpdate = 2,   // The table has the key.
  kDelete = 3,   // Likewise. Only the row's key cells count.
  kUpsert = 4,   // Whether or not the table has the key.
  kDiscard = 5,  // A delete, whether or not the table has the key.
};

constexpr bool Removes(Action action) {
  return action == Action::kDelete || action == Action::kDiscard;
}

/// `column operation literal`, as in `day >= '2026-01-01'`.
struct DeleteFilter {
  std::string column;
  std::string operation;  // =, <>, <, <=, > or >=
  std::string literal;

  bool operator==(const DeleteFilter&) const = default;
};

/// What some rows mean to the table that they are applied to. They all take effect at once, so
/// their order does not matter. NULL keys match each other.
struct ChangeSet {
  enum class Mode : std::uint8_t {
    kUniqueKey,  // Each key comes once, with an Action.
    kKeyGroup,   // The rows with a key, all kUpsert, take the place of all that have it.
    kKeyless,    // Each distinct row comes once, with how many to add, or if negative to remove.
  };

  Mode mode = Mode::kUniqueKey;
  std::vector<std::string> key;
  bool truncate = false;  // The table is emptied first.
  /// With kKeyGroup: old rows that do not meet it stay.
  std::optional<DeleteFilter> delete_filter;
  /// With kUniqueKey: rows may have absent cells, which keep the values of their donor. That is
  /// the row that had the same key before the set, or with `has_moves` the donor's key.
  bool has_absent = false;
  bool has_moves = false;
  /// Every row is a kInsert, or keyless with a count of 1. May be false even so.
  bool only_adds = false;

  /// The shape of the set's rows: the columns of `table`, all nullable, and then those below.
  [[nodiscard]] Table RowsFor(const Table& table) const;
};

/// A bigint: the Action, or the count of a keyless row.
inline constexpr const char* kChangeColumn = "_caravan_change";
/// With `has_absent`. NULL, or for each column `1` if its cell is absent and otherwise `0`.
inline constexpr const char* kAbsentColumn = "_caravan_absent";
/// With `has_moves`, one for each column of the key. Filled wherever a row has absent cells.
std::string DonorColumn(size_t place_in_key);

/// False if one of its columns has a name like those.
bool CanHaveChanges(const Table& table);

}  // namespace caravan
