#include "copy/canonical.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <map>

#include "changes/matching.h"
#include "pg/convert.h"
#include "pg/render.h"

namespace caravan::copy {
namespace {

void AppendCanonical(simdjson::ondemand::value value, int depth, std::string& out) {
  constexpr int kDeepest = 500;
  if (depth > kDeepest) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  switch (value.type()) {
    case simdjson::ondemand::json_type::array:
      out += '[';
      for (auto element : value.get_array()) {
        AppendCanonical(element.value(), depth + 1, out += ',');
      }
      out += ']';
      break;
    case simdjson::ondemand::json_type::object: {
      std::map<std::string_view, std::string> members;  // As in jsonb, the last of a key wins.
      for (auto member : value.get_object()) {
        std::string& text = members[member.unescaped_key()] = "";
        AppendCanonical(member.value().value(), depth + 1, text);
      }
      out += '{';
      for (const auto& [key, text] : members) {
        pg::AppendJsonString(key, out);
        out += text;
      }
      out += '}';
      break;
    }
    case simdjson::ondemand::json_type::string:
      pg::AppendJsonString(value.get_string(), out);
      break;
    default:
      out += changes::CanonicalNumber(value.raw_json_token());
  }
}

std::string CanonicalJson(std::string_view text) {
  thread_local simdjson::ondemand::parser parser;
  const simdjson::padded_string wrapped(fmt::format("[{}]", text));  // So that a scalar is a value.
  try {
    simdjson::ondemand::document document = parser.iterate(wrapped);
    std::string canonical;
    AppendCanonical(document.get_value(), 0, canonical);
    if (document.at_end()) return canonical;
  } catch (const simdjson::simdjson_error&) {  // NOLINT(bugprone-empty-catch): compared as text.
  }
  return std::string(text);
}

std::string CanonicalUuid(std::string_view text) {
  std::string digits = ToLower(Trim(text));
  std::erase_if(digits, [](char c) { return c == '-' || c == '{' || c == '}'; });
  return digits;
}

/// For the types that travel as text and have several spellings; otherwise null.
changes::Respeller RespellerOf(const pg::Type& type) {
  if (type.name() == "jsonb") return CanonicalJson;
  if (type.name() == "uuid") return CanonicalUuid;
  return changes::RespellerOf(type);
}

}  // namespace

std::vector<uint64_t> HashValues(const std::shared_ptr<arrow::Array>& array, const pg::Type& type) {
  pg::Cells text;
  const pg::Parsed parsed = pg::Convert(array, type, text);
  text.Clear();
  pg::ToText(*parsed.array, text);

  const auto respell = RespellerOf(type);
  const std::hash<std::string_view> hash;
  std::vector<uint64_t> hashes(text.size());
  for (size_t row = 0; row < text.size(); ++row) {
    if (!pg::IsNull(text[row])) {
      hashes[row] = respell != nullptr ? hash(respell(text[row])) : hash(text[row]);
    }
  }
  for (const pg::Invalid& cell : parsed.invalid) {
    hashes[cell.row] = ~hash(pg::TextOf(*array, cell.row).value_or(""));
  }
  return hashes;
}

}  // namespace caravan::copy
