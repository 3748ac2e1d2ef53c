#include "replicate/kafka/row_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "changes/fold.h"
#include "replicate/capture.h"
#include "replicate/kafka/shapes.h"

namespace caravan::replicate {

RowReader::RowReader(Table table, const std::vector<std::string>& key, const Dialect& dialect)
    : table_(std::move(table)), dialect_(dialect), spellings_(table_.column_names()) {
  for (const std::string& name : key) key_.push_back(table_.Require(name));
  for (const Column& column : table_.columns) readers_.emplace_back(column, dialect);
}

size_t RowReader::PlaceOf(std::string_view name, size_t hint) {
  if (hint < spellings_.size() && spellings_[hint] == name) return hint;
  if (const auto known = places_.find(name); known != places_.end()) return known->second;
  const auto place = FindField(table_, name);
  if (!place) return kNowhere;
  places_.emplace(name, *place);
  spellings_[*place] = name;
  return *place;
}

pg::Cell RowReader::ReadCell(const Image& image, const Json& member, size_t hint, size_t place,
                             const Event& event) {
  if (event.is_compressed) {
    // Some formatters give every column, and say beside it whether the trail has it.
    const Json* const next = &member + member.nodes;
    if (next != image.values->end().at && !IsColumn(*next, event) && next->text == "true" &&
        next->name.starts_with(member.name)) {
      return changes::kAbsent;
    }
  } else if (!event.is_own() && IsUnavailable(member, dialect_)) {
    return changes::kAbsent;
  }
  const Field* const field = image.FieldOf(member.name, hint);
  return readers_[place].Read(member, field != nullptr ? &field->encoding : nullptr, room_);
}

bool RowReader::Read(const Image& image, const Event& event, std::vector<pg::Cell>& cells) {
  cells.assign(readers_.size(), changes::kAbsent);
  seen_.assign(readers_.size(), false);
  const bool lacks_old_row = (event.connector == "postgresql" || event.is_flat) &&
                             (event.half == Event::Half::kNewKey ||
                              (event.kind == Event::Kind::kUpdate && !event.before.exists()));
  bool knows_all = true;
  size_t count = 0;
  for (const Json& member : *image.values) {
    const size_t hint = count++;
    if (!IsColumn(member, event)) continue;
    const size_t place = PlaceOf(member.name, hint);
    if (place == kNowhere) {
      knows_all = false;
      continue;
    }
    if (seen_[place]) RefuseRepeat(table_.columns[place]);
    seen_[place] = true;
    cells[place] = ReadCell(image, member, hint, place, event);
    if (lacks_old_row && !member.has_value() && readers_[place].may_lose_values() &&
        !dialect_.accepted.contains(Risk::kNullArrays)) {
      throw Refusal(
          fmt::format("column {} is null, which Debezium also sends for a long array of this type "
                      "that did not change",
                      QuoteName(member.name)),
          event.is_flat ? "--accept null-arrays, if the table has REPLICA IDENTITY FULL or its "
                          "arrays stay below 2 kB"
                        : "give the table REPLICA IDENTITY FULL; if its arrays stay below 2 kB, "
                          "--accept null-arrays");
    }
  }
  return knows_all;
}

bool RowReader::ReadKey(const Image& image, const Event& event, std::vector<pg::Cell>& cells) {
  cells.assign(key_.size(), changes::kAbsent);
  if (image.values->is_scalar() && key_.size() == 1) {
    cells[0] = ReadCell(image, *image.values, 0, key_[0], event);
  }
  if (image.exists()) {
    size_t count = 0;
    for (const Json& member : *image.values) {
      const size_t hint = count++;
      const auto part = std::ranges::find(key_, PlaceOf(member.name, hint));
      if (part != key_.end())
        cells[part - key_.begin()] = ReadCell(image, member, hint, *part, event);
    }
  }
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool is_filler = pg::IsNull(cells[i]) && table_.columns[key_[i]].not_null;
    if (is_filler || changes::IsAbsent(cells[i])) return false;
  }
  return true;
}

}  // namespace caravan::replicate
