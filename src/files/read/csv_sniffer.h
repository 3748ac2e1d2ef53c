#pragma once

#include <optional>
#include <stop_token>
#include <string_view>

#include "files/read/csv_tokenizer.h"

namespace caravan::files {

/// The delimiter, quote and escape that DuckDB's sniffer finds in the start of a file; nullopt if
/// it finds only one column.
std::optional<Dialect> Sniff(std::string_view sample, std::optional<char> delimiter,
                             const std::stop_token& stop);

}  // namespace caravan::files
