#pragma once

#include <arrow/array/array_nested.h>

#include <string>

#include "pg/cells.h"

namespace caravan::pg {

/// Adds a cell for each list or map: its elements between `open` and `close`, with commas.
/// `render(array, cells)` renders all the elements, and `append(cell, text)` writes one.
template <typename Render, typename AppendElement>
void AddLists(const arrow::Array& array, char open, char close, Render render, AppendElement append,
              Cells& cells) {
  const auto add = [&](const auto& lists) {
    if (lists.length() == 0) return;
    const int64_t first = lists.value_offset(0);
    const auto values = lists.values()->Slice(first, lists.value_offset(lists.length()) - first);
    Cells elements;
    render(*values, elements);
    std::string text;
    for (int64_t row = 0; row < lists.length(); ++row) {
      text = open;
      for (int64_t i = 0; i < lists.value_length(row); ++i) {
        if (i > 0) text += ',';
        append(elements[lists.value_offset(row) - first + i], text);
      }
      lists.IsNull(row) ? cells.Add(kNull) : cells.AddCopy(text += close);
    }
  };
  if (array.type_id() == arrow::Type::FIXED_SIZE_LIST) {
    add(static_cast<const arrow::FixedSizeListArray&>(array));
  } else {
    add(static_cast<const arrow::ListArray&>(array));
  }
}

}  // namespace caravan::pg
