#include "health/query/tree.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"

namespace caravan::health::query {
namespace {

const Tree kNothing;

Tree Convert(const nlohmann::json& value, int depth) {
  constexpr int kDeepest = 4000;
  if (depth > kDeepest) throw Error("the query is nested too deeply");
  Tree tree;
  if (value.is_string()) {
    tree.text = value.get<std::string>();
  } else if (value.is_structured()) {
    for (auto child = value.begin(); child != value.end(); ++child) {
      tree.children.push_back(Convert(*child, depth + 1));
      if (value.is_object()) tree.children.back().key = child.key();
    }
  } else if (!value.is_null()) {
    tree.text = value.dump();
  }
  return tree;
}

}  // namespace

Tree Tree::Parse(std::string_view json) {
  const auto value = nlohmann::json::parse(json, nullptr, false);
  if (value.is_discarded()) throw Error(Excerpt(json) + " is not valid JSON");
  return Convert(value, 0);
}

const Tree& Tree::operator[](std::string_view member) const {
  const auto found = std::ranges::find(children, member, &Tree::key);
  return found == children.end() ? kNothing : *found;
}

const Tree& Tree::first() const { return children.empty() ? kNothing : children.front(); }

double Tree::number() const {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

void Tree::Walk(const std::function<bool(const Tree&)>& visit) const {
  if (!visit(*this)) return;
  for (const Tree& child : children) child.Walk(visit);
}

bool Tree::Any(const std::function<bool(const Tree&)>& test) const {
  return test(*this) ||
         std::ranges::any_of(children, [&](const Tree& child) { return child.Any(test); });
}

}  // namespace caravan::health::query
