#include "files/read/text_column.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "files/read/numbers.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

using pg::Family;

/// Money has decimal marks and thousands as other numbers do.
Family SpelledAs(const pg::Type& type) {
  if (type.is_array()) return Family::kOther;
  return type.name() == "money" ? Family::kNumeric : type.family();
}

/// The server reads an amount with a symbol, whatever the file's decimal mark is.
bool IsAmbiguousMoney(pg::Cell cell) {
  const size_t symbol = cell.find('$');
  if (symbol == pg::Cell::npos) return false;
  return IsAmbiguousNumber(Trim(std::string(cell).erase(symbol, 1)));
}

bool IsDate(Family family) { return family == Family::kDate || family == Family::kTimestamp; }

/// Of the types that only a server judges, many take it: citext, tsvector, hstore.
bool TakesEmptyText(const pg::Type& type) {
  static constexpr auto kRefusing = std::to_array<std::string_view>(
      {"uuid", "interval", "inet", "cidr", "macaddr", "money", "time"});
  if (type.is_array()) return false;
  const auto is_it = [&](std::string_view name) { return type.name().starts_with(name); };
  return type.family() == Family::kText ||
         (type.family() == Family::kOther && std::ranges::none_of(kRefusing, is_it));
}

pg::Cell Keep(std::string_view text, pg::Cells& room) {
  room.AddCopy(text);
  return room[room.size() - 1];
}

/// Whether a cell is digits with at most one point, and no leading zero, as nearly all numbers are.
bool IsPlainNumber(pg::Cell cell, bool may_have_point) {
  size_t digits = 0;
  size_t points = 0;
  for (const char c : cell) {
    digits += static_cast<size_t>(static_cast<unsigned char>(c - '0') < 10);
    points += static_cast<size_t>(c == '.');
  }
  return digits > 0 && digits + (may_have_point && points == 1 ? 1 : 0) == cell.size() &&
         (cell[0] != '0' || cell.size() == 1 || cell[1] == '.');
}

/// Whether it starts with one or two digits, and so not with a year.
bool StartsWithDayOrMonth(pg::Cell cell) {
  const size_t digits = cell.find_first_not_of("0123456789");
  return digits == 1 || digits == 2;
}

/// Which of two answers most cells of the sample give, if any gives one.
template <typename Answer, typename Ask>
std::optional<Answer> Vote(std::span<const pg::Cell> sample, Answer usual, Answer other, Ask ask) {
  constexpr int kEnough = 100;
  int for_usual = 0;
  int for_other = 0;
  for (const pg::Cell cell : sample) {
    const auto answer = ask(Trim(cell));
    if (answer == usual) ++for_usual;
    if (answer == other) ++for_other;
    if (for_usual + for_other == kEnough) break;
  }
  if (for_usual + for_other == 0) return std::nullopt;
  return for_other > for_usual ? other : usual;
}

}  // namespace

TextColumn::TextColumn(Column column, bool guessed, std::span<const pg::Cell> sample,
                       const Habits& habits)
    : column_(std::move(column)),
      type_(column_.base_type),
      guessed_(guessed),
      habits_(habits),
      mark_is_settled_(habits.mark_is_given ||
                       (habits.mark_is_shown && type_.family() == Family::kInteger)) {
  if (IsNumber(SpelledAs(type_)) && !habits.mark_is_given) {
    if (const auto mark = Vote(sample, '.', ',', MarkShownBy)) {
      habits_.decimal_mark = mark;
      mark_is_settled_ = true;
    }
  } else if (IsDate(type_.family())) {
    order_ = Vote(sample, DateOrder::kDayFirst, DateOrder::kMonthFirst, [](pg::Cell cell) {
               return StartsWithIsoDate(cell) ? DateOrder::kUnknown : OrderShownBy(cell);
             }).value_or(DateOrder::kUnknown);
  }
}

BadCell TextColumn::Misguessed(std::string reason) const {
  return {0, std::move(reason),
          fmt::format("the first rows suggested {}; choose another type, as in --cast '{}=text', "
                      "or set such rows aside with --rejects",
                      type_.name(), column_.name)};
}

BadCell TextColumn::Ambiguous(std::string_view doubt, std::string hint) const {
  if (guessed_) hint += fmt::format("; or keep it as it is with --cast '{}=text'", column_.name);
  return {0, fmt::format("is ambiguous: {}", doubt), std::move(hint), true};
}

std::optional<BadCell> TextColumn::RespellAsNumber(pg::Cell& cell, pg::Cells& room) const {
  constexpr const char* kHint = "give the decimal mark with --decimal , or --decimal .";
  auto shape = ShapeOf(cell);
  if (!habits_.literal && (!shape || (shape->has_point && habits_.decimal_mark != '.'))) {
    const char mark = habits_.decimal_mark.value_or('.');
    const bool expected = habits_.decimal_mark && cell.find(mark) != std::string_view::npos;
    if (!mark_is_settled_ && !expected && IsAmbiguousNumber(cell)) {
      return Ambiguous("the mark may part decimals or thousands", kHint);
    }
    if (mark == ',' && IsAmbiguousMoney(cell)) {
      return Ambiguous("an amount with $ has a decimal point, and this file a decimal comma",
                       "leave out the $");
    }
    if (const auto number = RespellNumber(cell, mark)) {
      cell = Keep(*number, room);
      shape = ShapeOf(cell);
    } else if (MarkShownBy(cell)) {
      return BadCell{0, fmt::format("is not a number with the decimal mark \"{}\"", mark), kHint};
    }
  }
  if (!guessed_) return std::nullopt;
  if (!shape) {
    if (IsNonFinite(cell)) return std::nullopt;
    return Misguessed(type_.family() == Family::kInteger ? "is not an integer" : "is not a number");
  }
  if (shape->is_code) return Misguessed("would lose its leading zero or plus as a number");
  if (type_.family() == Family::kFloat && !FitsDouble(cell)) return Misguessed("would be rounded");
  return std::nullopt;
}

std::optional<BadCell> TextColumn::RespellAsDate(pg::Cell& cell, pg::Cells& room) const {
  constexpr const char* kHint = "give the spelling, as in --date-format '%d/%m/%Y' or '%m/%d/%Y'";
  const bool has_format = !habits_.date_format.empty();
  const bool is_iso =
      StartsWithIsoDate(cell) &&
      (cell.size() == 10 || (cell.size() > 15 && cell[13] == ':' && cell.back() <= '9'));
  auto date = has_format ? RespellDate(cell, habits_.date_format) : std::nullopt;
  if (!date && !is_iso && (!has_format || StartsWithIsoDate(cell))) {
    date = RespellDate(cell, order_);
  }
  if (date) {
    cell = Keep(*date, room);
  } else if (!is_iso && StartsWithDayOrMonth(cell)) {
    if (has_format) return BadCell{0, "is not a date as --date-format spells them"};
    if (order_ == DateOrder::kUnknown && IsAmbiguousDate(cell)) {
      return Ambiguous("the day or the month may come first", kHint);
    }
    return BadCell{0, "is not a date like the others, with a year of four digits", kHint};
  }
  if (cell.size() <= 10 && type_.family() == Family::kDate) return std::nullopt;
  if (type_.family() == Family::kDate) {
    // Spreadsheets add midnight to dates.
    const bool at_midnight = cell.find_first_not_of("T 0:.", 10) == std::string_view::npos;
    if (!guessed_ && at_midnight && StartsWithIsoDate(cell)) cell = cell.substr(0, 10);
  } else if (guessed_ && StartsWithIsoDate(cell) &&
             HasZone(cell) != type_.name().ends_with("with time zone")) {
    return Misguessed(HasZone(cell) ? "has a time zone" : "has no time zone");
  }
  return std::nullopt;
}

void TextColumn::Respell(std::span<pg::Cell> cells, pg::Cells& room,
                         std::vector<BadCell>& bad) const {
  if (TakesEmptyText(type_)) return;
  const Family family = SpelledAs(type_);
  const bool trims =
      family != Family::kOther && family != Family::kJson && family != Family::kBytes;
  const bool takes_digits = IsNumber(family) && (family != Family::kFloat || !guessed_);
  const bool takes_point = habits_.decimal_mark == '.';
  const bool takes_iso = family == Family::kDate && habits_.date_format.empty();
  for (size_t row = 0; row < cells.size(); ++row) {
    pg::Cell& cell = cells[row];
    if (takes_digits && IsPlainNumber(cell, takes_point)) continue;
    if (takes_iso && cell.size() == 10 && StartsWithIsoDate(cell)) continue;
    if (cell.empty() || cell.front() == ' ' || cell.back() == ' ') {
      if (Trim(cell).empty()) {
        if (!habits_.literal) cell = pg::kNull;
        continue;
      }
      if (trims) cell = Trim(cell);
    }
    std::optional<BadCell> problem;
    if (IsNumber(family)) {
      problem = RespellAsNumber(cell, room);
    } else if (IsDate(family)) {
      problem = RespellAsDate(cell, room);
    } else if (family == Family::kTime) {
      if (const auto time = RespellTime(cell)) cell = Keep(*time, room);
    } else if (family == Family::kBool && guessed_ && !IsBooleanWord(cell)) {
      problem = Misguessed("is not true or false");
    }
    if (!problem) continue;
    problem->row = static_cast<int64_t>(row);
    bad.push_back(std::move(*problem));
    cell = pg::kNull;
  }
}

std::shared_ptr<arrow::Array> TextColumn::Read(std::span<pg::Cell> cells, pg::Cells& room,
                                               std::vector<BadCell>& bad) const {
  Respell(cells, room, bad);
  // Parsing here spares a copy of the text. What stays text anyway is left to the sink.
  if (type_.arrow_type()->id() == arrow::Type::STRING) return pg::TextArray(cells);
  pg::Parsed parsed = type_.FromText(cells);
  for (pg::Invalid& invalid : parsed.invalid) {
    bad.push_back(guessed_ ? Misguessed(std::move(invalid.reason))
                           : BadCell{0, std::move(invalid.reason)});
    bad.back().row = invalid.row;
  }
  return std::move(parsed.array);
}

bool IsNumber(Family family) {
  return family == Family::kInteger || family == Family::kFloat || family == Family::kNumeric;
}

bool IsBooleanWord(std::string_view text) {
  if (text.size() < 4 || text.size() > 5) return text == "t" || text == "f";
  const std::string word = ToLower(text);
  return word == "true" || word == "false";
}

bool HasZone(std::string_view timestamp) {
  return timestamp.find_first_of("Z+-", 11) != std::string_view::npos;
}

}  // namespace caravan::files
