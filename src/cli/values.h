#pragma once

// Kinds of option value that several commands have. The parsers throw Error(kUsage).

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "core/clock.h"
#include "store/moment.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class Option;
}

namespace caravan::cli {

/// `2026-01-31 04:05:06+01`, as PostgreSQL or ISO 8601 spell it. With no zone it is UTC.
Time ParseTime(const std::string& text);
char ParseDelimiter(const std::string& text);

CLI::Option* AddParsed(CLI::App& command, const std::string& name, const std::string& value,
                       const std::string& help,
                       const std::function<void(const std::string&)>& parse);
/// An option that may be repeated, with one value each time.
void AddList(CLI::App& command, const std::string& name, std::vector<std::string>& values,
             const std::string& value, const std::string& help);
/// Column names with commas between them.
void AddNames(CLI::App& command, const std::string& name, std::vector<std::string>& names,
              const std::string& help);

/// --version and --at.
void AddMomentOptions(CLI::App& command, store::Moment& moment);

/// Ends the command's help with `examples`, line for line.
void SetExamples(CLI::App& command, const std::string& examples);

}  // namespace caravan::cli
