#include "files/read/json_record.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <vector>

#include "files/read/file_reader.h"
#include "files/read/numbers.h"
#include "files/read/text_stream.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

namespace json = simdjson::ondemand;
using Kind = JsonField::Kind;

static_assert(Chunk::kPadding >= simdjson::SIMDJSON_PADDING);

json::document Iterate(json::parser& parser, std::string_view text) {
  return parser.iterate(text.data(), text.size(), text.size() + Chunk::kPadding);
}

bool IsJsonNumber(std::string_view token) {
  const auto shape = ShapeOf(token);
  return shape && !shape->is_code && shape->whole_digits > 0 &&
         (shape->scale > 0 || !shape->has_point);
}

/// The parser checks only what is asked of it, so this asks for everything.
JsonField Visit(json::value value, json::document& document, int depth) {
  if (depth > kMaxNesting) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  JsonField field{.json = Trim(value.raw_json_token())};
  switch (value.type().value()) {
    case json::json_type::string:
      field.kind = Kind::kString;
      field.text = value.get_string();
      if (field.text.size() + 2 == field.json.size()) {
        field.text = field.json.substr(1, field.text.size());
      }
      return field;
    case json::json_type::array:
      field.kind = Kind::kArray;
      for (json::value element : value.get_array()) Visit(element, document, depth + 1);
      break;
    case json::json_type::object:
      field.kind = Kind::kObject;
      for (json::field member : value.get_object()) {
        std::ignore = member.unescaped_key().value();
        Visit(member.value(), document, depth + 1);
      }
      break;
    default:
      if (field.json == "true" || field.json == "false") {
        field.kind = Kind::kBool;
      } else if (IsJsonNumber(field.json) || IsNonFinite(field.json)) {  // Python writes NaN.
        field.kind = Kind::kNumber;
      } else if (field.json != "null") {
        throw simdjson::simdjson_error(simdjson::INCORRECT_TYPE);
      }
      field.text = field.json;
      return field;
  }
  const char* const start = &field.json.front();
  field.text = field.json = Trim({start, document.current_location().value()});
  return field;
}

void AppendArray(json::array array, json::document& document, bool of_json, std::string& out) {
  out += '{';
  bool first = true;
  for (json::value element : array) {
    if (!std::exchange(first, false)) out += ',';
    if (!of_json && element.type().value() == json::json_type::array) {
      AppendArray(element.get_array(), document, of_json, out);
      continue;
    }
    const JsonField field = Visit(element, document, 0);
    const pg::Cell cell = of_json ? field.json : field.text;
    pg::AppendArrayElement(field.kind == Kind::kNull ? pg::kNull : cell, out);
  }
  out += '}';
}

}  // namespace

struct JsonRecord::State {
  json::parser line_parser;
  json::parser array_parser;
  std::vector<JsonField> fields;
};

JsonRecord::JsonRecord() : state_(std::make_unique<State>()) {}
JsonRecord::~JsonRecord() = default;

std::optional<std::string> JsonRecord::Parse(std::string_view line) {
  state_->fields.clear();
  if (!Trim(line).starts_with('{')) return "the line is not a JSON object";
  try {
    json::document document = Iterate(state_->line_parser, line);
    for (json::field member : document.get_object()) {
      const std::string_view key = member.unescaped_key();
      state_->fields.push_back(Visit(member.value(), document, 1));
      state_->fields.back().key = key;
      if (state_->fields.size() > kMaxColumns) {
        return fmt::format("the object has more than {} keys, which is the limit", kMaxColumns);
      }
    }
    if (!document.at_end()) return "more follows the JSON object";
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::DEPTH_ERROR) {
      return fmt::format("the JSON is nested deeper than the limit of {}", kMaxNesting);
    }
    return "the line is not valid JSON";
  }
  return std::nullopt;
}

std::span<const JsonField> JsonRecord::fields() const { return state_->fields; }

std::string JsonRecord::ArrayLiteral(std::string_view array, bool of_json) {
  json::document document = Iterate(state_->array_parser, array);
  std::string literal;
  AppendArray(document.get_array(), document, of_json, literal);
  return literal;
}

}  // namespace caravan::files
