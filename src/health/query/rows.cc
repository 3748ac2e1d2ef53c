#include "health/query/rows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/units.h"

namespace caravan::health::query {
namespace {

using Type = Rows::Type;

Type TypeOf(uint32_t oid) {
  switch (oid) {
    case 20:    // bigint
    case 21:    // smallint
    case 23:    // integer
    case 1700:  // numeric
      return Type::kExactNumber;
    case 700:
      return Type::kReal;
    case 701:
      return Type::kDouble;
    default:
      return Type::kText;
  }
}

/// Takes what comes before the next `separator` off `text`.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

size_t Decimals(std::string_view number) {
  const size_t point = number.find('.');
  return point == std::string_view::npos ? 0 : number.size() - point - 1;
}

struct Value {
  std::string_view text;   // An exact number has no zeros at its end.
  bool is_number = false;  // And finite.
  double number = 0;
  int digits = 0;  // How many of them can be trusted; 0 for all.

  Value(std::string_view cell, Type type) : text(cell) {
    if (type == Type::kText) return;
    is_number = std::from_chars(cell.begin(), cell.end(), number).ec == std::errc() &&
                std::isfinite(number);
    if (!is_number) return;
    number += 0;  // Negative zero becomes zero.
    if (type != Type::kExactNumber) {
      digits = type == Type::kReal ? 5 : 10;
    } else if (Decimals(text) > 0) {
      text = text.substr(0, text.find_last_not_of('0') + 1);
      // So many decimals come from a division, which servers round in different places.
      if (Decimals(text) >= 10) digits = 13;
      if (text.ends_with('.')) text.remove_suffix(1);
    }
  }

  void AppendTo(std::string& row) const {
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
    std::string_view line = Take(lines, '\n');
    Row& row = rows.emplace_back();
    row.reserve(types.size());
    for (const Type type : types) row.emplace_back(Take(line, '\t'), type);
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
  for (const pg::Result::Field& field : fields) types_.push_back(TypeOf(field.type_oid));
}

void Rows::Add(std::string_view lines) {
  std::string row;
  for (std::string_view rest = lines; !rest.empty(); ++count_) {
    std::string_view line = Take(rest, '\n');
    row.clear();
    for (const Type type : types_) Value(Take(line, '\t'), type).AppendTo(row);
    hash_ += std::hash<std::string>()(row);
  }
  const size_t parsed_bytes = count_ * (sizeof(Row) + types_.size() * sizeof(Value));
  if (kept_ && kept_->size() + lines.size() <= kKeptBytes && parsed_bytes <= 8 * kKeptBytes) {
    *kept_ += lines;
  } else {
    kept_.reset();
  }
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
  if (hash_ == other.hash_) return std::nullopt;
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
