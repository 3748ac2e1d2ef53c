#include "warehouse/listing.h"

#include "warehouse/postgres/backup_choice.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::warehouse {

std::vector<TableName> ListTables(Warehouse& warehouse, const TableChoice& choice) {
  auto& database = dynamic_cast<postgres::Postgres&>(warehouse);
  pg::Connection session = database.Connect();
  Backup::Survey survey;
  std::vector<TableName> names;
  for (postgres::Relation& relation :
       postgres::ChooseForBackup(session, database.dialect(), choice, survey)) {
    names.push_back(std::move(relation.name));
  }
  for (Backup::Left& left : survey.unreadable) names.push_back(std::move(left.name));
  return names;
}

}  // namespace caravan::warehouse
