#pragma once

#include <cstdint>
#include <string_view>

namespace caravan::pg {
class Connection;
}

namespace caravan::warehouse {

enum class Kind : std::uint8_t { kPostgres, kGreenplum, kCitus };

/// Goes by the catalog, so Greenplum's forks count as Greenplum.
Kind KindOf(pg::Connection& connection);

/// `PostgreSQL`, `Greenplum` or `Citus`
std::string_view Name(Kind kind);

}  // namespace caravan::warehouse
