#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "service/api/message.h"

namespace caravan::service::api {

/// What a request says, by name and type. Whatever does not fit, such as a name that is unknown or
/// comes twice, throws Refusal(kInvalid). A null, or an empty value in a query, counts as absent.
class Parameters {
 public:
  using Names = std::vector<std::string_view>;

  static constexpr int kDeepest = 8;       // Objects and arrays, one within another.
  static constexpr int kMostMembers = 64;  // Keys, objects and arrays in all.

  /// `state=failed&limit=10`
  static Parameters FromQuery(std::string_view query, const Names& known);
  /// A JSON object, or nothing.
  static Parameters FromBody(std::string_view body, const Names& known);

  /// Throws unless all of them are there.
  void Require(const Names& names) const;

  /// These three are empty if it is absent.
  [[nodiscard]] std::string Text(std::string_view name) const;
  [[nodiscard]] std::string TextOrInteger(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> Texts(std::string_view name) const;

  [[nodiscard]] std::optional<int64_t> Integer(std::string_view name, int64_t least,
                                               int64_t most = INT64_MAX) const;
  [[nodiscard]] std::optional<bool> Flag(std::string_view name) const;
  [[nodiscard]] std::optional<Parameters> Object(std::string_view name, const Names& known) const;

  /// `choices` names the values of `Enum`, in order.
  template <typename Enum>
  [[nodiscard]] std::optional<Enum> Choice(std::string_view name,
                                           std::span<const std::string_view> choices) const {
    const auto index = IndexIn(name, choices);
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

 private:
  Parameters(Json values, const Names& known, std::string prefix, bool is_query);

  [[nodiscard]] const Json* Find(std::string_view name) const;
  [[nodiscard]] std::string AsText(std::string_view name, const Json& value,
                                   std::string_view expected) const;
  [[nodiscard]] std::optional<size_t> IndexIn(std::string_view name,
                                              std::span<const std::string_view> choices) const;
  [[noreturn]] void Refuse(std::string_view name, std::string_view expected) const;

  std::shared_ptr<const Json> values_;
  std::string prefix_;  // `diff.`
  bool is_query_;       // Then every value is a string.
};

/// nullopt unless all of `text` is one.
std::optional<int64_t> ParseInteger(std::string_view text);

}  // namespace caravan::service::api
