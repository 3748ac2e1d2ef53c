#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/table.h"
#include "pg/cells.h"
#include "replicate/kafka/event.h"
#include "replicate/kafka/values.h"

namespace caravan::replicate {

/// Turns the images of messages into cells of one table.
class RowReader {
 public:
  /// `key` has exact names.
  RowReader(Table table, const std::vector<std::string>& key, const Dialect& dialect);

  /// Of the key's columns in the table.
  [[nodiscard]] const std::vector<size_t>& key() const { return key_; }

  /// Gives a cell for each column, absent where the image has no value. False if it has a column
  /// that the table lacks, which is passed over.
  bool Read(const Image& image, const Event& event, std::vector<pg::Cell>& cells);
  /// Gives the cells of the key alone, since the rest of an old image may be filler. False if the
  /// image does not have them all.
  bool ReadKey(const Image& image, const Event& event, std::vector<pg::Cell>& cells);
  /// Ends the life of all cells so far.
  void Clear() { room_.Clear(); }

 private:
  static constexpr size_t kNowhere = SIZE_MAX;

  size_t PlaceOf(std::string_view name, size_t hint);
  pg::Cell ReadCell(const Image& image, const Json& member, size_t hint, size_t place,
                    const Event& event);

  Table table_;
  const Dialect& dialect_;
  std::vector<size_t> key_;
  std::vector<ValueReader> readers_;
  std::vector<std::string> spellings_;  // Each column's name, as the messages last had it.
  std::map<std::string, size_t, std::less<>> places_;
  std::vector<bool> seen_;
  pg::Cells room_;
};

}  // namespace caravan::replicate
