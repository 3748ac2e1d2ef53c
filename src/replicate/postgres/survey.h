#pragma once

// The stream says nothing of DDL, so the catalog is surveyed before each commit.

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/names.h"
#include "pg/connection.h"

namespace caravan::replicate::wal {

/// Which tables to capture.
struct Choice {
  std::vector<TablePattern> patterns;  // Among the users' own tables.
  std::set<TableName> names;
  std::vector<TablePattern> excluded;
  std::set<uint32_t> kept;  // By OID, whatever they are called now.

  [[nodiscard]] bool Picks(const TableName& name) const {
    return (names.contains(name) || MatchesAny(patterns, name)) && !MatchesAny(excluded, name);
  }
};

/// Why something cannot be captured.
struct Problem {
  std::string what;
  std::string fix;
};

/// Texts about the catalog's objects, by OID.
using Facts = std::map<uint32_t, std::string>;
/// Facts that have this item allow no addition.
inline constexpr uint32_t kLastFact = UINT32_MAX;

/// A chosen table, with its partitions.
struct Found {
  uint32_t oid = 0;
  TableName name;
  std::set<uint32_t> members;    // Itself, and the partitions that are not excluded.
  std::vector<uint32_t> leaves;  // Those of them that hold rows.
  std::vector<std::string> key;  // Empty if its rows are told apart by all their values.
  std::string key_id;            // Changes if the key may have lapsed.
  int attributes = 0;            // How many columns it has ever had.
  std::string attributes_stamp;  // Changes with any of them.
  std::string stamp;             // Changes with anything in its definition, and more.
  Facts storage;                 // Each leaf's file.
  Facts lineage;                 // How each member came to be one, and to be published.
  uint32_t last_stranger = 0;    // The last member that may have had rows unseen by the stream.
  std::map<uint32_t, Facts>
      types;  // What decides the spelling of each enum's or composite's values.

  std::map<uint32_t, TableName> to_publish;
  bool is_published = false;
  bool is_unlogged = false;
  bool may_be_set_unlogged = false;  // The server forbids it only for a leaf that is listed itself.
  std::vector<Problem> problems;
};

struct Publication {
  std::string name;
  bool exists = false;
  bool is_ours = false;  // Caravan made it, so nobody else depends on what it lists.
  std::map<uint32_t, TableName> listed;
  std::vector<Problem> problems;
};

struct Survey {
  std::map<uint32_t, Found> tables;
  std::map<uint32_t, TableName> relations;  // All that are tables, chosen or not.
  Publication publication;

  /// Whether the survey shows what that committed transaction did.
  [[nodiscard]] bool Sees(uint32_t transaction) const;

  uint32_t horizon = 0;       // It sees no transaction from this one on,
  std::set<uint32_t> unseen;  // nor these.
};

inline constexpr const char* kPublicationComment = "Kept by caravan replicate";

/// A session in which to survey.
pg::Connection ConnectToCatalog(const pg::Address& address, std::stop_token stop);

/// Begins a transaction, under `snapshot` if there is one, and leaves it open. Locks no table.
Survey BeginSurvey(pg::Connection& session, const Choice& choice, const std::string& publication,
                   const std::string& snapshot = {});

/// One to a line, each with its fix.
std::string ListProblems(const std::vector<Problem>& problems);

}  // namespace caravan::replicate::wal
