#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/table.h"
#include "files/read/text_column.h"
#include "pg/cells.h"

// DuckDB's sniffer is not asked for types: it takes money for doubles, and guesses at 01/02/2024.
namespace caravan::files {

/// Whether `text` is a number or a date in some spelling.
bool IsValue(std::string_view text);

/// The narrowest of boolean, bigint, numeric, double precision, date, the timestamps, time and text
/// that holds every cell exactly. Without any value to go by, it is text with Arrow's null type.
Column GuessColumn(std::string name, std::span<const pg::Cell> sample, const Habits& habits);

/// A line for the summary, if a column was left as text although it looks like numbers or dates.
std::optional<std::string> WhyText(const std::string& name, std::span<const pg::Cell> sample,
                                   const Habits& habits);

/// A column that holds the values of both without loss, if there is one.
std::optional<Column> Widen(const Column& a, const Column& b);

}  // namespace caravan::files
