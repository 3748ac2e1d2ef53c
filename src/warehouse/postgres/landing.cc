#include "warehouse/postgres/landing.h"

#include <fmt/format.h>

namespace caravan::postgres {

void Land(ApplyingSession& session, const warehouse::Landing& landing, const TableName& main,
          bool may_have_them) {
  pg::Connection& connection = session.connection();
  std::optional<Table> table = session.warehouse().Describe(connection, landing.table);
  if (!table) {
    connection.ExecuteEach(
        {fmt::format("CREATE TABLE {} (LIKE {})", landing.table.sql(), main.sql())});
    return Land(session, landing, main, false);
  }
  if (may_have_them) {
    connection.Execute(fmt::format("DELETE FROM {} WHERE {} = {}", landing.table.sql(),
                                   QuoteName(landing.column), QuoteLiteral(landing.value)));
  }
  session.Add(*table, landing.rows());
}

}  // namespace caravan::postgres
