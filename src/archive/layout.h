#pragma once

// Where files are in an archive.

#include <optional>
#include <string>

#include "archive/fresh_file.h"
#include "core/clock.h"

namespace caravan::archive {

inline constexpr const char* kFreshFolder = "fresh/";
inline constexpr const char* kClosedFolder = "closed/";

/// `2026-01-31`
std::string FormatDay(Day day);
std::optional<Day> ParseDay(std::string_view text);

/// A new name, which tells when it was given.
std::string FreshPath(Day day, Time stamp);
/// nullopt unless FreshPath() made it.
std::optional<Time> StampOf(const std::string& path);

/// A new name for a file with the archive's first `columns` columns. Narrower files sort first,
/// so a reader that takes its columns from the first file of a glob finds them in every other.
std::string ClosedPath(Day day, int columns);

struct ClosedName {
  Day day;
  int columns = 0;
};
/// nullopt unless ClosedPath() made it.
std::optional<ClosedName> ParseClosedPath(const std::string& path);

/// The day in a name that FreshPath() or ClosedPath() made.
std::optional<Day> DayOf(const std::string& path);
/// Throws delta::Damage unless the file's name agrees with the day that the log gives it.
void RequireDay(const std::string& path, Day day);

}  // namespace caravan::archive
