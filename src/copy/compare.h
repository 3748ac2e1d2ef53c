#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/source.h"
#include "warehouse/warehouse.h"

namespace caravan::copy {

using Value = std::optional<std::string>;

/// A key whose rows differ.
struct Sample {
  struct Cell {
    std::string column;
    std::array<Value, 2> values;
  };
  std::vector<std::pair<std::string, Value>> key;
  std::array<int64_t, 2> rows{};  // How many rows each side has with this key.
  std::vector<Cell> cells;  // Those that differ, if both sides have a row that the other lacks.
};

/// Each pair is for the first place and the second.
struct Comparison {
  std::array<std::string, 2> labels;  // Empty where the table is missing.
  std::array<int64_t, 2> rows{};
  std::array<std::vector<std::string>, 2> lone_columns;
  bool same_rows = false;
  bool on_servers = false;
  std::vector<Sample> samples;

  [[nodiscard]] bool equal() const {
    return same_rows && lone_columns[0].empty() && lone_columns[1].empty();
  }
};

/// One of two tables to compare.
struct Side {
  std::shared_ptr<Source> source;
  warehouse::TableSource* on_server = nullptr;  // The same, if it is in a database.
  /// Gives a source for each pass after the first; empty if it can be read just once.
  std::function<std::shared_ptr<Source>()> reopen;
};

/// Compares the rows in any order, by the columns that both have. Values are taken as the types of
/// `sides[typed]`. Samples are found by `key`, or else a primary key.
Comparison Compare(std::array<Side, 2> sides, size_t typed, const std::vector<std::string>& key,
                   Job& job);

}  // namespace caravan::copy
