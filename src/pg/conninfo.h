#pragma once

#include <map>
#include <string>

namespace caravan::pg {

/// libpq's options, by their keywords.
using ConnectionOptions = std::map<std::string, std::string>;

/// Reads a libpq URL or string, or a URL of PostgreSQL's JDBC driver. Throws Error(kUsage), without
/// repeating any of it.
ConnectionOptions ParseConnection(const std::string& url);

/// Takes properties of that driver, by their names in lower case. Those that say where and how to
/// connect are moved to `options`, and the others stay.
void TakeJdbcProperties(std::map<std::string, std::string>& properties, ConnectionOptions& options);

/// `host='a' port='5432'`, which serves wherever a URL does.
std::string SpellConnection(const ConnectionOptions& options);

}  // namespace caravan::pg
