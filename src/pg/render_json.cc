#include <arrow/array/array_nested.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "pg/digits.h"
#include "pg/find_byte.h"
#include "pg/render.h"
#include "pg/render_lists.h"

namespace caravan::pg {
namespace {

void AddValues(const arrow::Array& array, Cells& cells);

void AppendValue(Cell json, std::string& out) { out += IsNull(json) ? "null" : json; }

/// How much of `text` comes before the first byte that a JSON string must escape.
size_t CountPlain(std::string_view text) {
  return FindByte(text, [](Bytes16 c) { return (c < ' ') | (c == '"') | (c == '\\'); });
}

/// Respells a number as JSON wants it: no plus, no padding zeros, a digit each side of the point.
bool AppendNumber(Cell text, std::string& out) {
  text = Trim(text);
  if (!Digits::Parse(text)) return false;
  if (text[0] == '-') out += '-';
  text.remove_prefix(std::min(text.find_first_not_of("+-0"), text.size()));
  if (text.empty() || !IsDigit(text[0])) out += '0';
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '.' || (i + 1 < text.size() && IsDigit(text[i + 1]))) out += text[i];
  }
  return true;
}

void AddScalars(const arrow::Array& array, Family family, Cells& cells) {
  const arrow::Type::type id = array.type_id();
  if (id == arrow::Type::BOOL || arrow::is_integer(id)) return ToText(array, cells);
  const bool number =
      family == Family::kInteger || family == Family::kFloat || family == Family::kNumeric;
  const bool is_string = !number && family != Family::kJson && id != arrow::Type::TIMESTAMP;
  Cells text;
  ToText(array, text);
  std::string json;
  for (const Cell cell : text.span()) {
    if (IsNull(cell)) {
      cells.Add(kNull);
      continue;
    }
    if (is_string && CountPlain(cell) == cell.size()) {
      cells.Commit(Append("\"", Append(cell, Append("\"", cells.Reserve(cell.size() + 2)))));
      continue;
    }
    json.clear();
    json.reserve(cell.size() + 2);
    if (family == Family::kJson) {
      // Valid JSON has line breaks only between its tokens.
      std::ranges::replace_if(json = cell, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    } else if (!number || !AppendNumber(cell, json)) {
      AppendJsonString(cell, json);
      const size_t space = id == arrow::Type::TIMESTAMP ? json.find(' ') : std::string::npos;
      if (space != std::string::npos) json[space] = 'T';
    }
    cells.AddCopy(json);
  }
}

void AddObjects(const arrow::StructArray& structs, Cells& cells) {
  std::vector<Cells> fields(structs.num_fields());
  for (int i = 0; i < structs.num_fields(); ++i) AddValues(*structs.field(i), fields[i]);
  std::string json;
  for (int64_t row = 0; row < structs.length(); ++row) {
    json = '{';
    for (int i = 0; i < structs.num_fields(); ++i) {
      if (i > 0) json += ',';
      AppendJsonString(structs.type()->field(i)->name(), json);
      AppendValue(fields[i][row], json += ':');
    }
    structs.IsNull(row) ? cells.Add(kNull) : cells.AddCopy(json += '}');
  }
}

/// Renders a map's entries as `"key":value`.
void AddMembers(const arrow::Array& array, Cells& cells) {
  const auto& entries = static_cast<const arrow::StructArray&>(array);
  Cells keys;
  Cells values;
  ToText(*entries.field(0), keys);
  AddValues(*entries.field(1), values);
  std::string json;
  for (int64_t row = 0; row < entries.length(); ++row) {
    json.clear();
    AppendJsonString(keys[row], json);
    AppendValue(values[row], json += ':');
    cells.AddCopy(json);
  }
}

void AddValues(const arrow::Array& array, Cells& cells) {
  switch (array.type_id()) {
    case arrow::Type::STRUCT:
      return AddObjects(static_cast<const arrow::StructArray&>(array), cells);
    case arrow::Type::MAP:
      return AddLists(array, '{', '}', AddMembers, AppendValue, cells);
    case arrow::Type::LIST:
    case arrow::Type::FIXED_SIZE_LIST:
      return AddLists(array, '[', ']', AddValues, AppendValue, cells);
    default:
      if (arrow::is_nested(array.type_id())) {
        throw Error("values of the Arrow type " + array.type()->ToString() + " are not supported");
      }
      return AddScalars(array, Type::For(*array.type()).family(), cells);
  }
}

}  // namespace

void ToJson(const arrow::Array& array, const Type& type, Cells& cells) {
  if (array.type_id() != arrow::Type::STRING) return AddValues(array, cells);
  AddScalars(array, type.is_array() ? Family::kText : type.family(), cells);
}

void AppendJsonString(std::string_view text, std::string& out) {
  out += '"';
  for (const char* next = text.begin(); next != text.end(); ++next) {
    const char* const plain = next;
    next += CountPlain({next, text.end()});
    out.append(plain, next);
    if (next == text.end()) break;
    const size_t known = std::string_view("\"\\\n\r\t").find(*next);
    out += known == std::string_view::npos ? fmt::format("\\u{:04x}", static_cast<int>(*next))
                                           : std::string{'\\', "\"\\nrt"[known]};
  }
  out += '"';
}

std::string RowAsJson(const Batch& batch, int64_t row, std::span<const Column> columns) {
  std::string json = "{";
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto value = batch.columns[i]->Slice(row, 1);
    Cells cells;
    AddValues(*value, cells);
    if (i > 0) json += ',';
    AppendJsonString(columns[i].name, json);
    AppendValue(cells[0], json += ':');
  }
  return json + '}';
}

}  // namespace caravan::pg
