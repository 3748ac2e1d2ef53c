#include "service/api/parameters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "core/names.h"
#include "service/service.h"

namespace caravan::service::api {
namespace {

[[noreturn]] void Invalid(const std::string& message, std::string hint = {}) {
  throw Refusal(Refusal::Reason::kInvalid, message, std::move(hint));
}

void RefuseUnknown(const std::string& prefix, const std::string& name,
                   const Parameters::Names& known) {
  if (std::ranges::find(known, name) != known.end()) return;
  Invalid(fmt::format("there is no parameter {}", Excerpt(prefix + name)),
          Clause("the known ones are {}", fmt::to_string(fmt::join(known, ", "))));
}

/// The parser's time grows with the square of the members, and it would keep the last of two
/// values for one key.
Json ParseWithinLimits(std::string_view text) {
  using Seen = Json::parse_event_t;
  int members = 0;
  std::vector<std::set<std::string>> keys;  // Of each object that is open.
  const auto watch = [&](int depth, Seen seen, Json& parsed) {
    const bool opens = seen == Seen::object_start || seen == Seen::array_start;
    if (opens && depth >= Parameters::kDeepest) {
      Invalid(fmt::format("the body is nested more than {} deep", Parameters::kDeepest));
    }
    if ((opens || seen == Seen::key) && ++members > Parameters::kMostMembers) {
      Invalid(fmt::format("the body has more than {} keys, objects and arrays",
                          Parameters::kMostMembers));
    }
    if (seen == Seen::object_start) keys.emplace_back();
    if (seen == Seen::object_end) keys.pop_back();
    if (seen == Seen::key && !keys.back().insert(parsed.get<std::string>()).second) {
      Invalid(fmt::format("{} is given twice", Excerpt(parsed.get<std::string>())));
    }
    return true;
  };
  // The parser would take it for the end.
  if (text.find('\0') != std::string_view::npos) Invalid("the body is not JSON in UTF-8");
  try {
    return Json::parse(text, watch);
  } catch (const Json::parse_error& error) {
    Invalid(fmt::format("the body is not JSON in UTF-8: see byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    Invalid("the body has a number that is too large");
  }
}

std::string DecodeFormValue(std::string_view encoded) {
  std::string text(encoded);
  std::ranges::replace(text, '+', ' ');
  return PercentDecode(text);
}

}  // namespace

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

Parameters::Parameters(Json values, const Names& known, std::string prefix, bool is_query)
    : values_(std::make_shared<Json>(std::move(values))),
      prefix_(std::move(prefix)),
      is_query_(is_query) {
  for (const auto& item : values_->items()) RefuseUnknown(prefix_, item.key(), known);
}

Parameters Parameters::FromQuery(std::string_view query, const Names& known) {
  Json values = Json::object();
  for (const std::string_view pair : Split(query, '&')) {
    if (pair.empty()) continue;
    const size_t equals = std::min(pair.find('='), pair.size());
    const std::string name = DecodeFormValue(pair.substr(0, equals));
    const std::string value = DecodeFormValue(pair.substr(std::min(equals + 1, pair.size())));
    RefuseUnknown("", name, known);
    if (values.contains(name)) Invalid(fmt::format("{} is given twice", Excerpt(name)));
    values[name] = value.empty() ? Json() : Json(value);
  }
  return {std::move(values), known, "", true};
}

Parameters Parameters::FromBody(std::string_view body, const Names& known) {
  Json values = Trim(body).empty() ? Json::object() : ParseWithinLimits(body);
  if (!values.is_object()) Invalid("the body must be a JSON object");
  return {std::move(values), known, "", false};
}

void Parameters::Require(const Names& names) const {
  for (const std::string_view name : names) {
    if (Find(name) == nullptr) Invalid(fmt::format("\"{}{}\" is missing", prefix_, name));
  }
}

std::string Parameters::Text(std::string_view name) const {
  const Json* const value = Find(name);
  return value != nullptr ? AsText(name, *value, "a string") : "";
}

std::string Parameters::TextOrInteger(std::string_view name) const {
  const Json* const value = Find(name);
  if (value == nullptr) return {};
  // Any other number has been rounded by now.
  return value->is_number_integer() ? value->dump()
                                    : AsText(name, *value, "a string or a 64-bit integer");
}

std::vector<std::string> Parameters::Texts(std::string_view name) const {
  constexpr std::string_view kExpected = "an array of strings";
  const Json* const list = Find(name);
  if (list == nullptr) return {};
  if (!list->is_array()) Refuse(name, kExpected);
  std::vector<std::string> texts;
  for (const Json& value : *list) texts.push_back(AsText(name, value, kExpected));
  return texts;
}

std::optional<int64_t> Parameters::Integer(std::string_view name, int64_t least,
                                           int64_t most) const {
  const Json* const value = Find(name);
  if (value == nullptr) return std::nullopt;
  const auto number = ParseInteger(is_query_ ? value->get<std::string>() : value->dump());
  if (number && *number >= least && *number <= most) return number;
  Refuse(name, most == INT64_MAX ? fmt::format("an integer from {} up", least)
                                 : fmt::format("an integer from {} to {}", least, most));
}

std::optional<bool> Parameters::Flag(std::string_view name) const {
  const Json* const value = Find(name);
  if (value == nullptr) return std::nullopt;
  const std::string text = is_query_ ? value->get<std::string>() : value->dump();
  if (text != "true" && text != "false") Refuse(name, "true or false");
  return text == "true";
}

std::optional<Parameters> Parameters::Object(std::string_view name, const Names& known) const {
  const Json* const value = Find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) Refuse(name, "an object");
  return Parameters(*value, known, fmt::format("{}{}.", prefix_, name), false);
}

const Json* Parameters::Find(std::string_view name) const {
  const auto found = values_->find(std::string(name));
  return found == values_->end() || found->is_null() ? nullptr : &*found;
}

std::string Parameters::AsText(std::string_view name, const Json& value,
                               std::string_view expected) const {
  if (!value.is_string()) Refuse(name, expected);
  auto text = value.get<std::string>();
  if (text.find('\0') != std::string::npos) Refuse(name, "free of NUL characters");
  return text;
}

std::optional<size_t> Parameters::IndexIn(std::string_view name,
                                          std::span<const std::string_view> choices) const {
  if (Find(name) == nullptr) return std::nullopt;
  const auto found = std::ranges::find(choices, Text(name));
  if (found == choices.end()) Refuse(name, fmt::format("one of {}", fmt::join(choices, ", ")));
  return found - choices.begin();
}

void Parameters::Refuse(std::string_view name, std::string_view expected) const {
  Invalid(fmt::format("\"{}{}\" must be {}", prefix_, name, expected));
}

}  // namespace caravan::service::api
