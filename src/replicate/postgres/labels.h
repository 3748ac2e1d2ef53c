#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/table.h"
#include "pg/cells.h"

namespace caravan::replicate::wal {

/// The labels that a table's columns may hold. The stream spells a label as it was then, so one
/// that was added and renamed between two surveys shows only in the rows.
///
/// It looks into enums, domains and one level of arrays. The survey guards those that lie deeper.
class Labels {
 public:
  Labels() = default;
  explicit Labels(const Table& table);

  [[nodiscard]] bool Allow(std::span<const pg::Cell> row) const;

 private:
  struct Enum {
    size_t place = 0;
    bool is_array = false;
    std::vector<std::string> labels;  // Sorted.
  };

  std::vector<Enum> enums_;
};

}  // namespace caravan::replicate::wal
