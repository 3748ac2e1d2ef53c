#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::health::query {

/// A JSON value, for reading plans and syntax trees, whose members vary with the server and the
/// node. What is missing, null or empty reads alike: as "", 0 or no children.
struct Tree {
  std::string key;   // In its parent, if that is an object.
  std::string text;  // Of a string, a number or a boolean.
  std::vector<Tree> children;

  /// Throws Error if it is not JSON.
  static Tree Parse(std::string_view json);

  const Tree& operator[](std::string_view member) const;
  [[nodiscard]] const Tree& first() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] bool empty() const { return text.empty() && children.empty(); }
  bool operator==(std::string_view other) const { return text == other; }

  /// Visits this and what is below it, parents first. `visit` returns whether to go deeper.
  void Walk(const std::function<bool(const Tree&)>& visit) const;
  [[nodiscard]] bool Any(const std::function<bool(const Tree&)>& test) const;
};

}  // namespace caravan::health::query
