#include "delta/schema.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/names.h"
#include "delta/state.h"

namespace caravan::delta {
namespace {

using nlohmann::json;

const auto& PlainTypes() {
  static const std::map<std::string, std::shared_ptr<arrow::DataType>> kTypes = {
      {"boolean", arrow::boolean()},
      {"integer", arrow::int32()},
      {"long", arrow::int64()},
      {"double", arrow::float64()},
      {"string", arrow::utf8()},
      {"binary", arrow::binary()},
      {"date", arrow::date32()},
      {"timestamp", arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")}};
  return kTypes;
}

std::string TypeName(const arrow::Field& field) {
  if (field.type()->id() == arrow::Type::DECIMAL128) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*field.type());
    return fmt::format("decimal({},{})", decimal.precision(), decimal.scale());
  }
  for (const auto& [name, type] : PlainTypes()) {
    if (type->Equals(field.type())) return name;
  }
  throw Error(fmt::format("column {} cannot have the type {} in a Delta table",
                          Excerpt(field.name()), field.type()->ToString()));
}

std::shared_ptr<arrow::DataType> TypeOf(const json& field) {
  const json& type = field.at("type");
  const std::string name = type.is_string() ? type : type.at("type");
  if (const auto plain = PlainTypes().find(name); plain != PlainTypes().end()) return plain->second;
  if (name.starts_with("decimal(")) {
    const json digits = json::parse("[" + name.substr(8, name.size() - 9) + "]");
    const auto is_count = [](const json& it) { return it.is_number_unsigned() && it <= 38U; };
    if (is_count(digits.at(0)) && is_count(digits.at(1))) {
      return Unwrap(arrow::Decimal128Type::Make(digits[0], digits[1]));
    }
  }
  throw Error(fmt::format("column {} has the Delta type {}, which Caravan does not read",
                          Excerpt(field.at("name").get<std::string>()), Excerpt(name)));
}

}  // namespace

std::string EncodeSchema(const arrow::FieldVector& fields) {
  json encoded = json::array();
  std::set<std::string> seen;
  for (const auto& field : fields) {
    const std::string& name = field->name();
    if (name.empty() || name.find_first_of(" \t\r\n,;{}()=") != std::string::npos ||
        !seen.insert(ToLower(name)).second) {
      throw Error(fmt::format("a Delta table cannot have a column called {}", Excerpt(name)));
    }
    json metadata = json::object();
    if (field->metadata()) {
      for (const auto& [key, value] : field->metadata()->sorted_pairs()) metadata[key] = value;
    }
    encoded.push_back({{"name", name},
                       {"type", TypeName(*field)},
                       {"nullable", true},
                       {"metadata", std::move(metadata)}});
  }
  return json{{"type", "struct"}, {"fields", std::move(encoded)}}.dump();
}

arrow::FieldVector DecodeSchema(const std::string& text) {
  arrow::FieldVector fields;
  try {
    const json schema = json::parse(text);
    for (const json& field : schema.at("fields")) {
      const auto metadata = std::make_shared<arrow::KeyValueMetadata>();
      for (const auto& [key, value] : field.at("metadata").items()) {
        if (value.is_string()) metadata->Append(key, value);
      }
      fields.push_back(arrow::field(field.at("name"), TypeOf(field), true, metadata));
    }
  } catch (const json::exception& error) {
    throw Damage(fmt::format("the table's schema is damaged: {}", error.what()));
  }
  return fields;
}

}  // namespace caravan::delta
