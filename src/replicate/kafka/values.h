#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/table.h"
#include "pg/cells.h"
#include "pg/type.h"
#include "replicate/kafka/dialect.h"
#include "replicate/kafka/layout.h"

namespace caravan::replicate {

/// Reads the values of messages for one column, exactly or not at all.
class ValueReader {
 public:
  ValueReader(const Column& column, const Dialect& dialect);

  /// `encoding` is null without a schema. The cell points into `value` or `room`. Throws an Error
  /// that names the column.
  pg::Cell Read(const Json& value, const Encoding* encoding, pg::Cells& room) const;

  /// Whether Debezium sends null, and no placeholder, for a long value that did not change.
  [[nodiscard]] bool may_lose_values() const;

 private:
  [[nodiscard]] bool is_zoned() const { return bare_ == "timestamp with time zone"; }
  /// Stands in for a schema, from the column's type and the user's settings.
  [[nodiscard]] Encoding Infer(const Json& value) const;
  /// nullopt if the value's own text will do.
  [[nodiscard]] std::optional<std::string> Spell(const Json& value, const Encoding* given) const;
  [[nodiscard]] std::optional<std::string> SpellPlain(const Json& value, bool has_schema) const;
  [[nodiscard]] std::string SpellArray(const Json& array, const Encoding* encoding) const;
  [[nodiscard]] bool SurelyFits(std::string_view text) const;
  [[nodiscard]] pg::Cell Check(std::string_view text, pg::Cells& room) const;

  std::string name_;
  pg::Type type_;
  const Dialect* dialect_;
  std::string bare_;           // The name of the type or its elements, with no modifiers.
  std::optional<int> length_;  // Its first modifier,
  int scale_ = 0;              // and its second.
};

/// Whether the value is Debezium's placeholder, in any of its guises.
bool IsUnavailable(const Json& value, const Dialect& dialect);

}  // namespace caravan::replicate
