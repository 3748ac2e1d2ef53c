#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/rights.h"
#include "pg/connection.h"
#include "warehouse/warehouse.h"

namespace caravan::postgres {

enum class RightsOf : std::uint8_t { kRelations, kFunctions, kTypes, kCollations, kSchemas };

/// By OID, in one query. Use it under QualifiedNames.
std::map<uint32_t, Rights> ReadRights(pg::Connection& session, RightsOf what,
                                      std::span<const uint32_t> oids);

/// Gives things at a target the owners, grants and tablespaces that they had at the source, as far
/// as the target has them, and never so that they are more open. What it lacks is one note for all.
/// It learns the target's roles once. Safe to use from any thread.
class Steward {
 public:
  struct Subject {
    std::string keyword;  // As ALTER takes it: TABLE, MATERIALIZED VIEW, FUNCTION.
    std::string name;     // As SQL.
    std::string label;
    bool lends_rights = false;      // As in Schema::Object.
    bool is_unguarded = false;      // It has lost its row security, so it gets no grants.
    bool is_part_of_table = false;  // And so has the table's owner already.
  };

  Steward(warehouse::LoadOptions options, Job& job) : options_(std::move(options)), job_(job) {}

  [[nodiscard]] const warehouse::LoadOptions& options() const { return options_; }

  /// `had` is what the subject was last given, and null if it has just been made.
  void Give(pg::Connection& session, const Subject& subject, const Rights* had,
            const Rights& wanted);
  /// Changes whenever Give() would do something else, as when a missing role has been made.
  std::string Fingerprint(pg::Connection& session, const Subject& subject, const Rights& wanted);
  /// Takes back what the target's default privileges gave on a new table.
  std::vector<std::string> SealSql(pg::Connection& session, const TableName& table);

  /// Notes it if not.
  bool HasRole(pg::Connection& session, const std::string& role);
  /// The quoted tablespace to use for the source's. Empty is the database's own, at either end.
  std::string Tablespace(pg::Connection& session, const std::string& source);
  /// The same, but never empty.
  std::string NamedTablespace(pg::Connection& session, const std::string& source);

 private:
  void Learn(pg::Connection& session);
  bool MayOwn(pg::Connection& session, const std::string& role);
  std::vector<std::string> Sql(pg::Connection& session, const Subject& subject, const Rights* had,
                               const Rights& wanted, bool keeps_owner);

  warehouse::LoadOptions options_;
  Job& job_;
  std::mutex learning_;
  std::string user_;                   // Empty until the rest is known.
  std::map<std::string, bool> roles_;  // Whether the user can act as each.
  std::set<std::string> default_grantees_;
  std::set<std::string> tablespaces_;  // That the user may create in.
  std::string default_tablespace_;
};

}  // namespace caravan::postgres
