#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/change_set.h"
#include "core/error.h"
#include "core/source.h"
#include "pg/cells.h"

namespace caravan::changes {

inline constexpr char kAbsentMark = 0;
/// A cell that a change leaves as it was.
inline constexpr pg::Cell kAbsent{&kAbsentMark, &kAbsentMark};
inline bool IsAbsent(pg::Cell cell) { return cell.data() == &kAbsentMark; }

/// One change to one row, with its values as PostgreSQL spells them.
struct Change {
  Action action = Action::kUpsert;
  /// One for each column of the table. No cell of the key is absent.
  std::span<const pg::Cell> cells;
  /// For an update or upsert: the key that the row had, in the key's order. May be empty if it is
  /// the same.
  std::span<const pg::Cell> old_key;
};

/// A change set with its rows, which have the shape `set.RowsFor(table)`.
struct Step {
  ChangeSet set;
  Reopen rows;
};

/// Changes that no one table can have gone through, such as an update after a delete.
class Contradiction : public Error {
 public:
  using Error::Error;
};

/// Folds changes to one table into one set, such that applying it equals applying each in turn.
/// Past its memory it goes on in temporary files. Use from one thread at a time.
class Fold {
 public:
  /// Takes the mode and the key from `kind`.
  Fold(Table table, const ChangeSet& kind, int64_t memory, Job& job);
  Fold(Fold&&) noexcept = default;
  Fold& operator=(Fold&&) noexcept = default;
  ~Fold();

  /// Without a key there are only kInsert and kDelete, each of one whole row.
  /// A Contradiction may be thrown here, or only when the result is read.
  void Add(const Change& change);
  /// A set of the same mode and key, with no delete filter.
  void Add(const Step& step);
  /// The same action for each row, which has the table's columns. Safe from any thread.
  void Add(Action action, const Batch& rows);
  void Truncate();

  /// From now on a delete comes with its whole row, and one that is put back just so is no change.
  void DropUnchanged();

  /// Whether it changes nothing, as far as can be told without finishing.
  [[nodiscard]] bool empty() const;
  /// The bytes that it holds in memory.
  [[nodiscard]] int64_t held() const;
  /// Moves those to temporary files, for when many folds share one budget.
  void Spill();

  /// Ends the fold. Its rows may be read several times, one after the other.
  Step Finish();

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace caravan::changes
