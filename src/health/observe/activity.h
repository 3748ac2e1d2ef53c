#pragma once

// What a cluster's sessions are doing at one moment: for doctor to report, and guard to judge.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/clock.h"
#include "health/observe/nodes.h"

namespace caravan::health {

struct Session {
  enum class State : std::uint8_t { kOther, kActive, kIdleInTransaction };

  std::string node;
  int pid = 0;
  /// It belongs to the server or to replication, or is one that the role may not see.
  bool is_system = false;
  State state = State::kOther;

  // With the pid, these tell it from any other session, query or pause.
  Time backend_start;
  Time query_start;
  Time state_change;
  // By its own node's clock.
  double query_seconds = 0;
  double state_seconds = 0;
  double transaction_seconds = 0;

  std::string role;
  std::string database;
  std::string application;
  std::string client;
  std::string group;  // The resource group that it is in just now.
  std::string query;  // It may hold secrets: see WithoutLiterals().

  bool holds_back_vacuum = false;
  int64_t horizon_age = 0;  // In transactions.
  bool is_waiting = false;  // For a lock, or in a resource queue or group.
  bool is_sending = false;  // It waits for its client to take rows.

  [[nodiscard]] bool is_active() const { return state == State::kActive; }
  [[nodiscard]] bool is_idle_in_transaction() const { return state == State::kIdleInTransaction; }
  [[nodiscard]] bool is_caravan() const { return application.starts_with("caravan"); }

  /// `session 4711 on worker db7:5432`
  [[nodiscard]] std::string label() const;
  /// A query for its node that evaluates `call`, in which `pid` is its pid, only if the session is
  /// still in this very query or pause. Otherwise it has no row.
  [[nodiscard]] std::string IfUnchangedSql(const std::string& call) const;
};

/// A session that waits for a lock, and one that is in its way.
struct Wait {
  const Session* waiter = nullptr;
  const Session* holder = nullptr;  // Null for a prepared transaction, or one not seen.
  std::string target;               // `sales.orders`, `a row`
  double seconds = 0;
  bool is_timed = false;  // If not, the server does not say, and `seconds` is the most it can be.
  /// It is one by design, as a spare's for the leader's advisory lock or that of CREATE INDEX
  /// CONCURRENTLY for older queries, and it holds up nobody else.
  bool is_harmless = false;
};

/// Some of one session's temporary files on one node.
struct Spill {
  const Session* session = nullptr;  // Null if it was not seen.
  std::string node;
  int64_t bytes = 0;
  int64_t files = 0;
  // A cursor's files outlast the statement that wrote them.
  bool may_be_older = false;  // They were last written before its query, or in that same second.
  int64_t command = 0;        // On Greenplum instead: which of its statements made them.
};

/// The sessions of every database, on every node that clients can reach. A process that works for
/// a session, in parallel or on another node, counts as that session.
///
/// Waits and spills are read afterwards. So if a session is still in the same query later on, none
/// of them comes from its next one.
class Activity {
 public:
  Activity(Server& server, Gaps& gaps);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// All but Caravan's own that reads them.
  [[nodiscard]] const std::vector<Session>& sessions() const { return sessions_; }

  [[nodiscard]] std::vector<Wait> ReadWaits(Server& server, Gaps& gaps) const;
  [[nodiscard]] std::vector<Spill> ReadSpills(Server& server, Gaps& gaps) const;

 private:
  /// A node and a pid; on Greenplum, no node and a session id.
  using Process = std::pair<std::string, int64_t>;

  [[nodiscard]] const Session* Owner(const Process& process) const;

  std::vector<Session> sessions_;
  std::map<Process, size_t> owners_;
};

/// Why the role cannot see other roles' sessions; nothing if it can.
Gaps WhySessionsAreHidden(Server& server);
/// Says so if the server is part of a Citus cluster that this database knows nothing of.
Gaps WhyNodesAreHidden(Server& server);

/// Whether the role can see any temporary files. `gaps` says which it cannot.
bool MaySeeSpills(Server& server, Gaps& gaps);

}  // namespace caravan::health
