#include "files/read/guess.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "core/error.h"
#include "files/read/numbers.h"

namespace caravan::files {
namespace {

using Values = std::vector<pg::Cell>;
using std::ranges::all_of;
using std::ranges::any_of;

constexpr int kMaxDigits = arrow::Decimal128Type::kMaxPrecision;

Column Typed(std::string_view type) { return pg::Type(type).MakeColumn({}); }

Column Numeric(int whole_digits, int scale) {
  Column column = Typed("numeric");
  if (whole_digits + scale <= kMaxDigits) column.arrow_type = arrow::decimal128(kMaxDigits, scale);
  return column;
}

Values ValuesOf(std::span<const pg::Cell> sample) {
  Values values;
  for (const pg::Cell cell : sample) {
    if (const auto value = Trim(cell); !value.empty()) values.push_back(value);
  }
  return values;
}

bool Holds(std::string_view type, const Values& values) {
  return pg::Type(type).FromText(values).invalid.empty();
}

std::vector<BadCell> RespellAs(std::string_view type, Values& values, const Habits& habits,
                               pg::Cells& room) {
  std::vector<BadCell> bad;
  TextColumn(Typed(type), false, values, habits).Respell(values, room, bad);
  return bad;
}

bool IsAnyNumber(pg::Cell value) {
  return ShapeOf(value) || IsNonFinite(value) || RespellNumber(value, '.') ||
         RespellNumber(value, ',');
}

bool IsAnyDate(pg::Cell value) {
  return RespellDate(value, DateOrder::kDayFirst) || RespellDate(value, DateOrder::kMonthFirst);
}

bool IsAmbiguousAs(std::string_view type, Values values, const Habits& habits) {
  pg::Cells room;
  return any_of(RespellAs(type, values, habits, room), &BadCell::is_ambiguous);
}

/// 100,200,300 and 555 123 456 could be anything, so it takes decimals to tell.
bool ShowsDecimals(const Values& values, const Habits& habits) {
  return habits.mark_is_given || any_of(values, [&](pg::Cell value) {
           const auto mark = MarkShownBy(value);
           if (!mark || value.find(*mark) == std::string_view::npos) return false;
           return mark == '.' || !habits.standard || value.find('.') != std::string_view::npos;
         });
}

std::optional<Column> AsNumber(Values values, const Habits& habits) {
  if (!all_of(values, IsAnyNumber) || all_of(values, IsNonFinite)) return std::nullopt;
  const bool plain = all_of(values, [](pg::Cell v) { return ShapeOf(v) || IsNonFinite(v); });
  if (!plain && habits.decimal_mark != ',' && !ShowsDecimals(values, habits)) return std::nullopt;
  pg::Cells room;
  if (!RespellAs("numeric", values, habits, room).empty()) return std::nullopt;

  NumberShape widest;
  for (const pg::Cell value : values) {
    const auto shape = IsNonFinite(value) ? NumberShape{.has_exponent = true} : ShapeOf(value);
    if (!shape || shape->is_code) return std::nullopt;
    widest.whole_digits = std::max(widest.whole_digits, shape->whole_digits);
    widest.scale = std::max(widest.scale, shape->scale);
    widest.has_point |= shape->has_point;
    widest.has_exponent |= shape->has_exponent;
  }
  if (widest.has_exponent) {
    // 12E3 is a code: programs write a point or a sign.
    const auto is_bare = [](pg::Cell v) { return v.find_first_not_of("0123456789eE") > v.size(); };
    if (!habits.literal && all_of(values, is_bare)) return std::nullopt;
    const auto fits = [](pg::Cell value) { return IsNonFinite(value) || FitsDouble(value); };
    if (all_of(values, fits)) return Typed("double precision");
    return Holds("numeric", values) ? std::optional(Typed("numeric")) : std::nullopt;
  }
  if (!widest.has_point && Holds("bigint", values)) return Typed("bigint");
  return Numeric(widest.whole_digits, widest.scale);
}

std::optional<Column> AsDate(Values values, const Habits& habits) {
  const auto is_endless = [](pg::Cell value) { return value.ends_with("infinity"); };
  std::erase_if(values, is_endless);
  if (values.empty() || values[0].size() > 64) return std::nullopt;
  if (habits.date_format.empty() && !StartsWithIsoDate(values[0]) && !IsAnyDate(values[0])) {
    return std::nullopt;
  }
  pg::Cells room;
  if (!RespellAs("timestamp", values, habits, room).empty() || !all_of(values, StartsWithIsoDate)) {
    return std::nullopt;
  }
  const char* type = "timestamp";
  if (all_of(values, [](pg::Cell value) { return value.size() == 10; })) {
    type = "date";
  } else if (any_of(values, HasZone)) {
    if (!all_of(values, HasZone)) return std::nullopt;
    type = "timestamptz";
  }
  return Holds(type, values) ? std::optional(Typed(type)) : std::nullopt;
}

Column Guess(const Values& values, const Habits& habits) {
  Column text = Typed("text");
  if (values.empty()) {
    text.arrow_type = arrow::null();
    return text;
  }
  const auto has = [&](pg::Cell value) { return std::ranges::count(values, value) > 0; };
  // A column of nothing but f may hold any letters.
  if (all_of(values, IsBooleanWord) && (values[0].size() > 1 || (has("t") && has("f")))) {
    return Typed("boolean");
  }
  if (!habits.date_format.empty()) {  // It may spell dates as numbers.
    if (auto date = AsDate(values, habits)) return *date;
  }
  if (auto number = AsNumber(values, habits)) return *number;
  // An ambiguous column gets its type all the same, so that reading it stops and asks.
  if (all_of(values, IsAnyNumber)) {
    return IsAmbiguousAs("numeric", values, habits) ? Typed("numeric") : text;
  }
  if (auto date = AsDate(values, habits)) return *date;
  if (!habits.literal && all_of(values, IsAnyDate) && IsAmbiguousAs("timestamp", values, habits)) {
    return Typed("timestamp");
  }
  const auto is_clock = [](pg::Cell v) { return v.size() >= 8 && v[2] == ':' && v[5] == ':'; };
  return all_of(values, is_clock) && Holds("time", values) ? Typed("time") : text;
}

/// The scale of a type that holds exact numbers.
std::optional<int> ScaleOf(const arrow::DataType& type) {
  if (arrow::is_integer(type.id())) return 0;
  if (type.id() != arrow::Type::DECIMAL128) return std::nullopt;
  return static_cast<const arrow::DecimalType&>(type).scale();
}

}  // namespace

bool IsValue(std::string_view text) { return IsAnyNumber(Trim(text)) || IsAnyDate(Trim(text)); }

Column GuessColumn(std::string name, std::span<const pg::Cell> sample, const Habits& habits) {
  Column column = Guess(ValuesOf(sample), habits);
  column.name = std::move(name);
  return column;
}

std::optional<std::string> WhyText(const std::string& name, std::span<const pg::Cell> sample,
                                   const Habits& habits) {
  constexpr size_t kEnough = 1000;
  const Values values = ValuesOf(sample);
  const auto note = [&](auto is_culprit, std::string_view why) -> std::optional<std::string> {
    const auto culprit = std::ranges::find_if(values, is_culprit);
    if (culprit == values.end()) return std::nullopt;
    return fmt::format("column {} is read as text, since {} {}", Excerpt(name), Excerpt(*culprit),
                       why);
  };
  const auto most_are = [&](auto is_such) {
    const auto first = std::span(values).first(std::min(values.size(), kEnough));
    return std::ranges::count_if(first, is_such) * 2 > std::ssize(first);
  };
  const auto has_short_year = [](pg::Cell value) {
    return std::ranges::any_of(
        std::array{"%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"},
        [&](const char* format) { return RespellDate(value, format).has_value(); });
  };
  if (habits.literal) return std::nullopt;
  if (all_of(values, IsAnyNumber)) {
    return note(std::not_fn(ShapeOf), "is ambiguous; for numbers, give --decimal");
  }
  if (most_are(IsAnyNumber)) {
    return note(std::not_fn(IsAnyNumber),
                "is not a number as most are; if it means NULL, give --null");
  }
  if (most_are(IsAnyDate)) {
    return note(std::not_fn(IsAnyDate), "is not a date as most are; if it means NULL, give --null");
  }
  if (!all_of(values, has_short_year)) return std::nullopt;
  return note(has_short_year, "is ambiguous; for dates, give --date-format");
}

std::optional<Column> Widen(const Column& a, const Column& b) {
  const pg::Type first(a.base_type);
  const pg::Type second(b.base_type);
  const auto is = [&](pg::Family family, const pg::Type& type) {
    return type.family() == family && !type.is_array();
  };
  const auto is_exact = [&](const pg::Type& type) {
    return is(pg::Family::kInteger, type) || is(pg::Family::kNumeric, type);
  };
  Column wide = a;
  if (b.arrow_type->id() == arrow::Type::NA || a.arrow_type->id() == arrow::Type::NA) {
    wide = a.arrow_type->id() == arrow::Type::NA ? b : a;
  } else if (a.base_type == b.base_type && a.arrow_type->Equals(*b.arrow_type)) {
    if (a.type != b.type) wide.type = wide.base_type;
  } else if (is(pg::Family::kInteger, first) && is(pg::Family::kInteger, second)) {
    wide = Typed("bigint");
  } else if (is_exact(first) && is_exact(second)) {
    const auto one = ScaleOf(*a.arrow_type);
    const auto other = ScaleOf(*b.arrow_type);
    wide = one && other ? Numeric(0, std::max(*one, *other)) : Typed("numeric");
  } else if (is(pg::Family::kText, first) && is(pg::Family::kText, second)) {
    wide = Typed("text");
  } else if (a.base_type == b.base_type) {
    wide.arrow_type = first.arrow_type();
  } else {
    return std::nullopt;
  }
  wide.name = a.name;
  wide.comment = a.comment;
  wide.not_null = a.not_null && b.not_null;
  return wide;
}

}  // namespace caravan::files
