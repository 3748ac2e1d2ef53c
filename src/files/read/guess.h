#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/table.h"
#include "files/read/text_column.h"
#include "pg/cells.h"

namespace caravan::files {

/// The narrowest of boolean, bigint, numeric, double precision, date, the timestamps, time and text
/// that holds every cell exactly. Without any value to go by, it is text with Arrow's null type.
Column GuessColumn(std::string name, std::span<const pg::Cell> sample, const Habits& habits);

/// A line for the summary, if a column was left as text although it looks like numbers or dates.
std::optional<std::string> WhyText(const std::string& name, std::span<const pg::Cell> sample,
                                   const Habits& habits);

/// A column that holds the values of both without loss, if there is one.
std::optional<Column> Widen(const Column& a, const Column& b);

}  // namespace caravan::files
