#include "replicate/kafka/json.h"

#include <simdjson.h>

#include "core/names.h"
#include "pg/digits.h"
#include "pg/render.h"

namespace caravan::replicate {
namespace {

namespace od = simdjson::ondemand;
using Kind = Json::Kind;

constexpr int kMaxDepth = 200;

bool IsNumber(std::string_view text) {
  return std::ranges::all_of(text, pg::IsDigit) || pg::Digits::Parse(text);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than kMaxDepth.
void Add(od::value value, std::string_view name, int depth, std::vector<Json>& nodes) {
  if (depth > kMaxDepth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  const size_t place = nodes.size();
  nodes.emplace_back();
  Json node{.name = name};
  switch (value.type()) {
    case od::json_type::object:
      node.kind = Kind::kObject;
      for (od::field field : value.get_object()) {
        std::string_view key = field.escaped_key();
        if (key.find('\\') != std::string_view::npos) key = field.unescaped_key(false);
        Add(field.value(), key, depth + 1, nodes);
        ++node.size;
      }
      break;
    case od::json_type::array:
      node.kind = Kind::kArray;
      for (auto element : value.get_array()) {
        Add(element.value(), {}, depth + 1, nodes);
        ++node.size;
      }
      break;
    case od::json_type::string:
      node.kind = Kind::kString;
      node.text = value.get_string();
      break;
    case od::json_type::number:
      node.kind = Kind::kNumber;
      node.text = Trim(value.raw_json_token());
      if (!IsNumber(node.text)) throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
      break;
    case od::json_type::boolean:
      node.kind = Kind::kBool;
      node.text = value.get_bool().value() ? "true" : "false";
      break;
    default:
      node.kind = Kind::kNull;
      if (!value.is_null().value()) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  }
  node.nodes = static_cast<uint32_t>(nodes.size() - place);
  nodes[place] = node;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than kMaxDepth.
void Append(const Json& value, std::string& out) {
  if (value.is_string()) return pg::AppendJsonString(value.text, out);
  if (value.kind < Kind::kArray) {
    out += value.has_value() ? value.text : "null";
    return;
  }
  out += value.is_object() ? '{' : '[';
  for (const Json& member : value) {
    if (&member != &*value.begin()) out += ',';
    if (value.is_object()) {
      pg::AppendJsonString(member.name, out);
      out += ':';
    }
    Append(member, out);
  }
  out += value.is_object() ? '}' : ']';
}

}  // namespace

const Json& Json::operator[](std::string_view member) const {
  for (const Json& each : *this) {
    if (each.name == member) return each;
  }
  return kNoJson;
}

std::string Json::Write() const {
  std::string out;
  Append(*this, out);
  return out;
}

struct JsonParser::State {
  od::parser parser;
  std::string padded;
  std::vector<Json> nodes;
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

const Json* JsonParser::Parse(std::string_view text) {
  auto& [parser, padded, nodes] = *state_;
  // Inside an array, a bare scalar is read like any other value.
  padded.assign("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, ' ');
  nodes.clear();
  try {
    od::document document = parser.iterate(padded.data(), text.size() + 2, padded.size());
    Add(document.get_value(), {}, 0, nodes);
    return document.at_end() && nodes.front().size == 1 ? &nodes[1] : nullptr;
  } catch (const simdjson::simdjson_error&) {
    return nullptr;
  }
}

}  // namespace caravan::replicate
