#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include "core/error.h"
#include "core/units.h"
#include "health/guard/conditions.h"
#include "health/guard/guard.h"

namespace caravan::health::guard {
namespace {

constexpr auto kLists =
    std::to_array<std::pair<std::string_view, std::vector<std::string> Selector::*>>({
        {"roles", &Selector::roles},
        {"databases", &Selector::databases},
        {"applications", &Selector::applications},
        {"groups", &Selector::groups},
    });

constexpr const char* kExample =
    R"(a rule is a line [[rule]], a limit such as run_time = "2h", and action = "cancel")";

[[noreturn]] void Refuse(const toml::node& node, const std::string& fault,
                         const std::string& hint = {}) {
  const toml::source_region& source = node.source();
  throw Error(ErrorKind::kUsage,
              fmt::format("{}, line {}: {}", *source.path, source.begin.line, fault), hint);
}

std::string LimitKeys() {
  return fmt::to_string(fmt::join(AllConditions() | std::views::transform(&Condition::key), ", "));
}

std::string ReadText(std::string_view key, const toml::node& node) {
  std::string text = node.value_exact<std::string>().value_or("");
  if (text.empty()) Refuse(node, fmt::format("{} needs a text in quotes", key));
  return text;
}

/// False if `key` is not that of a list.
bool ReadList(std::string_view key, const toml::node& node, Selector& selector) {
  const auto* const list =
      std::ranges::find_if(kLists, [&](const auto& each) { return each.first == key; });
  if (list == kLists.end()) return false;
  std::vector<std::string>& names = selector.*(list->second);
  if (const toml::array* const array = node.as_array()) {
    for (const toml::node& each : *array) names.push_back(ReadText(key, each));
  } else {
    names.push_back(ReadText(key, node));
  }
  return true;
}

void ReadExemptions(const toml::node& node, Selector& exempt) {
  const char* const hint = "exempt takes lists called roles, databases, applications and groups";
  if (!node.is_table()) Refuse(node, "exempt is not a table", hint);
  for (const auto& [key, value] : *node.as_table()) {
    if (!ReadList(key, value, exempt)) Refuse(value, "unknown key " + Excerpt(key), hint);
  }
}

int64_t ReadAmount(const Condition& condition, const toml::node& node) {
  using Unit = Condition::Unit;
  if (condition.unit == Unit::kCount) {
    const int64_t number = node.value_exact<int64_t>().value_or(-1);
    if (number < 0) Refuse(node, fmt::format("{} needs a whole number, 0 or more", condition.key));
    return number;
  }
  const std::string text = node.value_exact<std::string>().value_or("");
  if (text == "0") return 0;
  if (text.find_first_not_of("0123456789. ") == std::string::npos) {
    Refuse(
        node, fmt::format("{} needs a unit and quotes", condition.key),
        condition.unit == Unit::kTime ? R"(write it as "30s" or "2h")" : R"(write it as "10GiB")");
  }
  try {
    return condition.unit == Unit::kTime ? ParseDuration(text).count() : ParseSize(text);
  } catch (const Error& error) {
    Refuse(node, error.what(), error.hint());
  }
}

Action ReadAction(const toml::node& node) {
  const std::string name = ReadText("action", node);
  for (const Action action : {Action::kLog, Action::kMove, Action::kCancel, Action::kTerminate}) {
    if (Name(action) == name) return action;
  }
  Refuse(node, Excerpt(name) + " is not an action", "write log, cancel, terminate or move");
}

void ReadKey(std::string_view key, const toml::node& value, Rule& rule) {
  const auto conditions = AllConditions();
  if (const auto condition = std::ranges::find(conditions, key, &Condition::key);
      condition != conditions.end()) {
    rule.limits.push_back({&*condition, ReadAmount(*condition, value)});
  } else if (key == "name") {
    rule.name = ReadText(key, value);
  } else if (key == "action") {
    rule.action = ReadAction(value);
  } else if (key == "move_to") {
    rule.move_to = ReadText(key, value);
  } else if (key == "exempt") {
    ReadExemptions(value, rule.exempt);
  } else if (!ReadList(key, value, rule.only)) {
    Refuse(value, "unknown key " + Excerpt(key),
           "a rule has name, action, move_to, roles, databases, applications, groups, exempt, and "
           "the limits " +
               LimitKeys());
  } else if (value.is_array() && value.as_array()->empty()) {
    Refuse(value, fmt::format("{} is empty, which could mean all or none", key),
           "leave the line out to mean all");
  }
}

Rule ReadRule(const toml::table& table, Rule rule) {
  for (const auto& [key, value] : table) ReadKey(key, value, rule);
  if (rule.limits.empty()) Refuse(table, "the rule has no limit", "give one of " + LimitKeys());
  if (!table.contains("action")) Refuse(table, "the rule has no action", kExample);
  if ((rule.action == Action::kMove) == rule.move_to.empty()) {
    Refuse(table, R"(action = "move" and move_to = "GROUP" go together)");
  }
  if (table.contains("idle_in_transaction")) {
    if (rule.action == Action::kCancel || rule.action == Action::kMove) {
      Refuse(table, fmt::format("an idle session has no query to {}", Name(rule.action)),
             R"(write action = "terminate")");
    }
    for (const char* key : {"run_time", "export_time", "concurrent_queries"}) {
      if (!table.contains(key)) continue;
      Refuse(table, fmt::format("no session can be over both idle_in_transaction and {}", key),
             "write a rule for each");
    }
  }
  return rule;
}

toml::table Parse(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    throw Error(ErrorKind::kUsage, "there is no file " + path, kExample);
  }
  try {
    return toml::parse_file(path);
  } catch (const toml::parse_error& error) {
    throw Error(
        ErrorKind::kUsage,
        fmt::format("{}, line {}: {}", path, error.source().begin.line, error.description()),
        "the rules are TOML, in UTF-8");
  }
}

}  // namespace

std::vector<Rule> ReadRules(const std::string& path) {
  const toml::table file = Parse(path);
  Selector exempt;
  for (const auto& [key, value] : file) {
    if (key == "exempt") {
      ReadExemptions(value, exempt);
    } else if (key != "rule") {
      Refuse(value, "unknown key " + Excerpt(key), "the file has [[rule]] and [exempt]");
    } else if (!value.is_array_of_tables()) {
      Refuse(value, "each rule starts with [[rule]], in two brackets");
    }
  }
  if (!file.contains("rule")) throw Error(ErrorKind::kUsage, path + " has no rule", kExample);

  std::vector<Rule> rules;
  for (const toml::node& node : *file["rule"].as_array()) {
    Rule rule = ReadRule(*node.as_table(),
                         {.name = fmt::format("rule {}", rules.size() + 1), .exempt = exempt});
    if (std::ranges::count(rules, rule.name, &Rule::name) > 0) {
      Refuse(node, "another rule is called " + Excerpt(rule.name));
    }
    rules.push_back(std::move(rule));
  }
  return rules;
}

}  // namespace caravan::health::guard
