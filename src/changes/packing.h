#pragma once

// Rows and keys as single strings, which are equal only if all their cells are.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/change_set.h"
#include "pg/cells.h"

namespace caravan::changes {

/// Adds the cells, which may be NULL or absent, to `out`.
void Pack(std::span<const pg::Cell> cells, std::string& out);
/// Replaces `cells` with views into `packed`.
void Unpack(std::string_view packed, std::vector<pg::Cell>& cells);

uint64_t HashOf(std::string_view packed, uint64_t seed = 0);

/// What identifies a row in one kind of change set: its key's values, or with no key all of it.
class KeyMaker {
 public:
  KeyMaker(const Table& table, const ChangeSet& kind);

  /// Of the key's columns in the table.
  [[nodiscard]] const std::vector<size_t>& places() const { return places_; }
  /// Replaces `out` with the same text for all equal keys. `cells` are in the key's order.
  void Make(std::span<const pg::Cell> cells, std::string& out) const;

 private:
  std::vector<size_t> places_;
  std::vector<std::string (*)(std::string_view)> respellers_;  // Empty if none is needed.
};

}  // namespace caravan::changes
