#include "health/query/rows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/names.h"
#include "core/units.h"
#include "pg/calendar.h"

namespace caravan::health::query {
namespace {

using Type = Rows::Type;

Type TypeOf(const pg::Result::Field& field) {
  switch (field.type_oid) {
    case 20:  // bigint
    case 21:  // smallint
    case 23:  // integer
      return Type::kExactNumber;
    case 1700:
      return field.modifier < 0 ? Type::kAnyNumeric : Type::kExactNumber;
    case 1184:
      return Type::kInstant;
    case 700:
      return Type::kReal;
    case 701:
      return Type::kDouble;
    default:
      return Type::kText;
  }
}

size_t Decimals(std::string_view number) {
  const size_t point = number.find('.');
  return point == std::string_view::npos ? 0 : number.size() - point - 1;
}

template <typename Float>
bool ParseFinite(std::string_view text, Float& number) {
  const bool parsed = std::from_chars(text.begin(), text.end(), number).ec == std::errc();
  number += 0;  // Negative zero becomes zero.
  return parsed && std::isfinite(number);
}

/// Appends the one spelling that all servers' spellings of a value come to.
void AppendCanonical(std::string_view cell, Type type, std::string& row) {
  if (float real = 0; type == Type::kReal && ParseFinite(cell, real)) {
    fmt::format_to(std::back_inserter(row), "{}", real);
  } else if (double number = 0; type == Type::kDouble && ParseFinite(cell, number)) {
    fmt::format_to(std::back_inserter(row), "{}", number);
  } else if (const auto moment = type == Type::kInstant ? pg::ParseMoment(cell) : std::nullopt) {
    const auto [seconds, micros] = std::div(moment->clock.micros, pg::kMicrosPerSecond);
    const int64_t utc =
        moment->days * pg::kSecondsPerDay + seconds - moment->clock.offset.value_or(0);
    std::array<char, pg::kLongestMoment> text{};
    row.append(text.data(), pg::WriteTimestamp(utc, micros * 1000, true, text.data()));
  } else if ((type == Type::kExactNumber || type == Type::kAnyNumeric) && Decimals(cell) > 0) {
    cell = cell.substr(0, cell.find_last_not_of('0') + 1);
    row += cell.substr(0, cell.size() - (cell.ends_with('.') ? 1 : 0));
  } else {
    row += cell;
  }
}

struct Value {
  std::string_view text;   // Canonical.
  bool is_number = false;  // And finite.
  double number = 0;
  int digits = 0;  // How many of them can be trusted; 0 for all.

  Value(std::string_view cell, Type type) : text(cell) {
    is_number = type != Type::kText && type != Type::kInstant && ParseFinite(cell, number);
    if (!is_number) return;
    if (type == Type::kReal) digits = 7;
    if (type == Type::kDouble) digits = 12;
    // So many decimals come from a division, which servers round in different places.
    if (type == Type::kAnyNumeric && Decimals(text) >= 10) digits = 15;
  }

  void AppendRounded(std::string& row) const {
    if (digits > 0) {
      fmt::format_to(std::back_inserter(row), "{:.{}g}", number, digits);
    } else {
      row += text;
    }
    row += '\t';
  }

  [[nodiscard]] bool Matches(const Value& other) const {
    if (text == other.text) return true;
    if (!is_number || !other.is_number || digits + other.digits == 0) return false;
    const int trusted = digits > 0 && other.digits > 0 ? std::min(digits, other.digits)
                                                       : std::max(digits, other.digits);
    return std::abs(number - other.number) <= std::abs(number) * std::pow(10, 1 - trusted);
  }
};

using Row = std::vector<Value>;

std::vector<Row> Parse(std::string_view lines, std::span<const Type> types) {
  std::vector<Row> rows;
  while (!lines.empty()) {
    std::string_view line = TakeUntil(lines, "\n");
    Row& row = rows.emplace_back();
    row.reserve(types.size());
    for (const Type type : types) row.emplace_back(TakeUntil(line, "\t"), type);
  }
  return rows;
}

/// Puts rows that nearly match side by side: the exact columns decide before the others.
class RowOrder {
 public:
  RowOrder(size_t columns, std::span<const Row> left, std::span<const Row> right) {
    for (size_t i = 0; i < columns; ++i) {
      const auto is_rough = [&](const Row& row) { return row[i].digits > 0; };
      const bool rough =
          std::ranges::any_of(left, is_rough) || std::ranges::any_of(right, is_rough);
      (rough ? rough_ : exact_).push_back(i);
    }
  }

  bool operator()(const Row& a, const Row& b) const {
    for (const size_t i : exact_) {
      if (a[i].text != b[i].text) return a[i].text < b[i].text;
    }
    // First by their leading digits, so that noise in one column does not hide the next.
    for (const bool coarse : {true, false}) {
      for (const size_t i : rough_) {
        if (Key(a[i], coarse) != Key(b[i], coarse)) return Key(a[i], coarse) < Key(b[i], coarse);
      }
    }
    return false;
  }

 private:
  static std::pair<std::string_view, double> Key(const Value& value, bool coarse) {
    if (!value.is_number) return {value.text, 0};
    return {"", coarse ? static_cast<float>(value.number) : value.number};
  }

  std::vector<size_t> exact_;
  std::vector<size_t> rough_;
};

std::string Show(const Row& row) {
  std::vector<std::string_view> cells;
  for (const Value& value : row) cells.push_back(value.text == "\\N" ? "NULL" : value.text);
  const std::string all = fmt::to_string(fmt::join(cells, ", "));
  const std::string start = fmt::format("{:.200}", all);
  return fmt::format("({}{})", start, start == all ? "" : "…");
}

}  // namespace

Rows::Rows(std::span<const pg::Result::Field> fields) {
  for (const pg::Result::Field& field : fields) types_.push_back(TypeOf(field));
}

void Rows::Add(std::string_view lines) {
  std::string exact;
  std::string rounded;
  for (; !lines.empty(); ++count_) {
    std::string_view line = TakeUntil(lines, "\n");
    exact.clear();
    rounded.clear();
    for (const Type type : types_) {
      const size_t start = exact.size();
      AppendCanonical(TakeUntil(line, "\t"), type, exact);
      Value(std::string_view(exact).substr(start), type).AppendRounded(rounded);
      exact += '\t';
    }
    exact_hash_ += std::hash<std::string>()(exact);
    rounded_hash_ += std::hash<std::string>()(rounded);
    if (kept_) kept_->append(exact) += '\n';
  }
  const size_t parsed_bytes = count_ * (sizeof(Row) + types_.size() * sizeof(Value));
  if (kept_ && (kept_->size() > kKeptBytes || parsed_bytes > 8 * kKeptBytes)) kept_.reset();
}

std::optional<std::string> Rows::Difference(const std::string& name, const Rows& other,
                                            const std::string& other_name) const {
  const auto unequal = [&](const std::string& ours, const std::string& theirs) {
    return fmt::format("{} gave {}, and {} {}", name, ours, other_name, theirs);
  };
  if (types_.size() != other.types_.size()) {
    return unequal(Count(std::ssize(types_), "column"), Count(std::ssize(other.types_)));
  }
  if (count_ != other.count_) return unequal(Count(count_, "row"), Count(other.count_));
  if (IsExactly(other) || rounded_hash_ == other.rounded_hash_) return std::nullopt;
  if (!kept_ || !other.kept_) {
    return fmt::format("{} and {} each gave {}, but not the same", name, other_name,
                       Count(count_, "row"));
  }
  std::vector<Row> ours = Parse(*kept_, types_);
  std::vector<Row> theirs = Parse(*other.kept_, other.types_);
  const RowOrder order(types_.size(), ours, theirs);
  std::ranges::sort(ours, std::cref(order));
  std::ranges::sort(theirs, std::cref(order));
  const auto [our, their] = std::ranges::mismatch(ours, theirs, [](const Row& a, const Row& b) {
    return std::ranges::equal(a, b, &Value::Matches);
  });
  if (our == ours.end()) return std::nullopt;
  return unequal(Show(*our), Show(*their));
}

}  // namespace caravan::health::query
