#include "warehouse/kind.h"

#include "pg/connection.h"

namespace caravan::warehouse {

Kind KindOf(pg::Connection& connection) {
  const pg::Result has = connection.Query(R"(
    SELECT pg_catalog.to_regclass('pg_catalog.gp_segment_configuration') IS NOT NULL,
           pg_catalog.to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL)");
  if (has[0].Bool(0)) return Kind::kGreenplum;
  return has[0].Bool(1) ? Kind::kCitus : Kind::kPostgres;
}

std::string_view Name(Kind kind) {
  if (kind == Kind::kGreenplum) return "Greenplum";
  return kind == Kind::kCitus ? "Citus" : "PostgreSQL";
}

}  // namespace caravan::warehouse
