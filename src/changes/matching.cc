#include "changes/matching.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "pg/digits.h"
#include "pg/render.h"

namespace caravan::changes {
namespace {

using pg::Family;

std::string WithoutPadding(std::string_view text) {
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

bool IsNumber(const pg::Type& type) {
  return type.family() == Family::kInteger || type.family() == Family::kNumeric;
}

bool IsMoment(const pg::Type& type) {
  return type.family() == Family::kDate || type.family() == Family::kTimestamp;
}

/// A number that sorts as the value does.
std::string AsNumber(const pg::Type& type, pg::Cell value) {
  if (IsNumber(type)) return std::string(value);
  const pg::Parsed parsed = type.FromText(std::array{value});
  if (!parsed.misfits.empty()) return value.starts_with('-') ? "-infinity" : "infinity";
  const arrow::ArrayData& data = *parsed.array->data();
  return std::to_string(type.family() == Family::kDate ? data.GetValues<int32_t>(1)[0]
                                                       : data.GetValues<int64_t>(1)[0]);
}

/// As PostgreSQL has it, with NaN above infinity.
std::strong_ordering CompareNumbers(std::string_view left, std::string_view right) {
  const auto rank = [](std::string_view text, const std::optional<pg::Digits>& digits) {
    if (digits) return digits->is_zero() ? 0 : (digits->negative() ? -1 : 1);
    return text.starts_with('-') ? -2 : (ToLower(text) == "nan" ? 3 : 2);
  };
  const auto a = pg::Digits::Parse(left);
  const auto b = pg::Digits::Parse(right);
  const auto by_rank = rank(left, a) <=> rank(right, b);
  if (by_rank != 0 || !a || !b || a->is_zero()) return by_rank;
  auto order = a->highest() <=> b->highest();
  for (int64_t power = a->highest(); order == 0 && power >= std::min(a->lowest(), b->lowest());
       --power) {
    order = a->At(power) <=> b->At(power);
  }
  return a->negative() ? 0 <=> order : order;
}

std::string Unquote(std::string_view literal) {
  if (literal.size() < 2 || !literal.starts_with('\'') || !literal.ends_with('\'')) {
    const bool is_one_word = literal.find_first_of("' ()") == std::string_view::npos;
    if (is_one_word && !literal.empty() && ToLower(literal) != "null") return std::string(literal);
    throw Error(fmt::format("{} is not one literal", Excerpt(literal)));
  }
  std::string text;
  for (size_t i = 1; i + 1 < literal.size(); ++i) {
    text += literal[i];
    if (literal[i] != '\'') continue;
    ++i;
    if (literal[i] != '\'' || i + 1 == literal.size()) {
      throw Error(fmt::format("{} is not one literal", Excerpt(literal)));
    }
  }
  return text;
}

DeleteFilter Split(std::string_view text) {
  bool quoted = false;
  const auto* const start = std::ranges::find_if(text, [&](char c) {
    quoted = quoted != (c == '"');
    return !quoted && std::string_view("<>=!").find(c) != std::string_view::npos;
  });
  const std::string_view rest(start, text.end());
  const std::string operation(rest.substr(0, rest.find_first_not_of("<>=!")));
  constexpr std::array kKnown = {"=", "<>", "!=", "<", "<=", ">", ">="};
  if (std::ranges::count(kKnown, operation) == 0 || start == text.begin()) {
    throw Error("it is not a column, one of = <> < <= > >=, and a literal");
  }
  return {ParseNameList({text.begin(), start}).at(0), operation == "!=" ? "<>" : operation,
          Unquote(Trim(rest.substr(operation.size())))};
}

void Settle(DeleteFilter& filter, const Column& column) {
  const pg::Type type(column.base_type);
  const bool orders = filter.operation != "=" && filter.operation != "<>";
  if (!CanMatch(column) || (orders && !IsNumber(type) && !IsMoment(type))) {
    throw Error(
        fmt::format("only a server can tell {} of {} values", filter.operation, column.type));
  }
  const size_t clock = filter.literal.find(':');
  if (type.name().ends_with("with time zone") &&
      filter.literal.find_first_of("+-Z", clock) == std::string::npos) {
    throw Error(fmt::format("{} needs a time and a zone, as in '2026-01-31 00:00+01'",
                            Excerpt(filter.literal)));
  }
  const pg::Parsed parsed = type.FromText(std::array<pg::Cell, 1>{filter.literal});
  if (!parsed.invalid.empty()) {
    throw Error(fmt::format("{} {}", Excerpt(filter.literal), parsed.invalid.front().reason));
  }
  filter.column = column.name;
  filter.literal = pg::TextOf(*parsed.array, 0).value_or("");
}

}  // namespace

bool CanMatch(const Column& column) {
  const pg::Type type(column.base_type);
  const Family family = type.family();
  return type.name() == "uuid" || (!type.is_array() && family != Family::kFloat &&
                                   family != Family::kJson && family != Family::kOther);
}

DeleteFilter ParseDeleteFilter(const std::string& text, const Table& table) {
  try {
    DeleteFilter filter = Split(text);
    Settle(filter, table.columns[table.Require(filter.column)]);
    return filter;
  } catch (const Error& error) {
    throw Error(ErrorKind::kUsage, fmt::format("--delete-filter: {}", error.what()),
                R"(write it as "day >= '2026-01-01'")");
  }
}

bool Meets(const DeleteFilter& filter, const pg::Type& type, pg::Cell value) {
  if (pg::IsNull(value)) return false;
  const Respeller respell = RespellerOf(type);
  auto order = value <=> filter.literal;
  if (IsNumber(type) || IsMoment(type)) {
    order = CompareNumbers(AsNumber(type, value), AsNumber(type, filter.literal));
  } else if (respell != nullptr) {
    order = respell(value) <=> respell(filter.literal);
  }
  return filter.operation.find(order == 0 ? '=' : (order < 0 ? '<' : '>')) != std::string::npos;
}

Respeller RespellerOf(const pg::Type& type) {
  if (type.arrow_type()->id() != arrow::Type::STRING || type.is_array()) return nullptr;
  if (type.family() == Family::kNumeric) return CanonicalNumber;
  const bool is_padded = type.name().starts_with("character(") || type.name() == "bpchar";
  return is_padded ? WithoutPadding : nullptr;
}

std::string CanonicalNumber(std::string_view text) {
  const auto number = pg::Digits::Parse(Trim(text));
  if (!number) return ToLower(Trim(text));
  if (number->is_zero()) return "0";
  std::string digits = number->negative() ? "-" : "";
  for (int64_t power = number->highest(); power >= number->lowest(); --power) {
    digits += static_cast<char>('0' + number->At(power));
  }
  return fmt::format("{}e{}", digits, number->lowest());
}

}  // namespace caravan::changes
