#pragma once

#include <string>
#include <string_view>

namespace caravan::pg {

/// Whether `place` is a libpq URL or a `host=… dbname=…` string, and so not a path.
bool IsDatabaseUrl(std::string_view place);

bool MayHoldPassword(std::string_view text);

/// `postgresql://user@host:port/database`, with no password or options. Throws Error(kUsage),
/// without repeating any of it, if `url` is malformed.
std::string DescribeUrl(const std::string& url);

}  // namespace caravan::pg
