#include "replicate/postgres/publication.h"

#include <fmt/format.h>

namespace caravan::replicate::wal {

std::vector<std::string> PlanPublication(const Survey& survey) {
  const Publication& publication = survey.publication;
  if (publication.exists && !publication.is_ours) return {};
  const std::string name = QuoteName(publication.name);
  std::vector<std::string> statements;
  if (!publication.exists) {
    statements.push_back(fmt::format("CREATE PUBLICATION {0}; COMMENT ON PUBLICATION {0} IS '{1}'",
                                     name, kPublicationComment));
  }
  std::map<uint32_t, TableName> unwanted = publication.listed;
  std::vector<std::string> additions;
  for (const auto& [root, table] : survey.tables) {
    if (!table.problems.empty()) continue;
    for (const uint32_t member : table.members) {
      const auto wanted = table.to_publish.find(member);
      // Someone who owns it may have listed it.
      const bool stays = wanted != table.to_publish.end() || table.storage.contains(member);
      if (stays && unwanted.erase(member) == 0 && wanted != table.to_publish.end()) {
        additions.push_back(
            fmt::format("ALTER PUBLICATION {} ADD TABLE ONLY {}", name, wanted->second.sql()));
      }
    }
  }
  for (const auto& [oid, table] : unwanted) {
    statements.push_back(fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {}", name, table.sql()));
  }
  statements.insert(statements.end(), additions.begin(), additions.end());
  return statements;
}

bool AdjustPublication(pg::Connection& session, const Survey& survey) {
  bool has_changed = false;
  // A transaction each, so that no lock is held while another is waited for. The wait outlasts
  // deadlock_timeout, after which an autovacuum gives way.
  for (const std::string& sql : PlanPublication(survey)) {
    const auto error = session.Attempt(
        "SET LOCAL lock_timeout = '2s'; SET LOCAL synchronous_commit = local; " + sql);
    const bool is_busy = error && (error->state() == "55P03" || error->state() == "42P01");
    if (error && !is_busy) throw pg::ServerError(*error);
    has_changed = has_changed || !error;
  }
  return has_changed;
}

}  // namespace caravan::replicate::wal
