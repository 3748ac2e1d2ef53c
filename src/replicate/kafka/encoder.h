#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/table.h"
#include "pg/cells.h"

namespace caravan::replicate {

/// Where a message stands in the store's history.
struct Stamp {
  int64_t version = 0;
  int64_t serial = 0;  // Among the messages of that version.
  Time time;
  bool starts_snapshot = false;
};

/// Writes the rows of one table as Debezium does through Kafka Connect's JSON converter, with
/// schemas. Cells are one for each column, as PostgreSQL spells them.
class Encoder {
 public:
  Encoder(const Table& table, const std::vector<std::string>& key, const std::string& store_id);

  /// Two encoders give equal keys the same bytes only if this is the same.
  [[nodiscard]] const std::string& key_schema() const { return key_opening_; }
  [[nodiscard]] bool has_key() const { return !key_.empty(); }

  /// Each is good until its next call.
  const std::string& Key(std::span<const pg::Cell> cells);
  /// `operation` is Debezium's r, c, u, d or t. A delete's cells are its old row.
  const std::string& Value(char operation, std::span<const pg::Cell> cells, const Stamp& stamp);

 private:
  enum class Form : std::uint8_t {
    kString,
    kBare,
    kBool,
    kFloat,
    kBytes,
    kDate,
    kTime,
    kTimestamp,
    kZoned,
  };
  struct Field {
    std::string name;
    std::string label;  // `"name":`
    Form form;
  };

  void Append(size_t place, pg::Cell cell, std::string& out) const;

  std::vector<Field> fields_;
  std::vector<size_t> key_;
  std::string key_opening_;
  std::string value_opening_;
  std::string source_opening_;
  std::string key_text_;
  std::string value_text_;
};

}  // namespace caravan::replicate
