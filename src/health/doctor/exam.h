#pragma once

// All that a check needs.

#include <fmt/format.h>

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "core/names.h"
#include "core/seconds.h"
#include "core/units.h"
#include "health/doctor/doctor.h"
#include "health/observe/nodes.h"
#include "health/server.h"

namespace caravan::health {
class Activity;
}

namespace caravan::health::doctor {

struct Inventory;
struct Statistics;

/// Something that is read for the first check that needs it. If that fails, it fails for them all.
template <typename T>
struct Shared {
  std::shared_ptr<const T> value;
  Gaps gaps;
  std::exception_ptr failure;
};

/// What the checks of one run share.
struct Records {
  Shared<Activity> activity;
  Shared<Inventory> inventory;
  Shared<Statistics> statistics;
  /// Why Greenplum cannot reach its segments, if so. The session is then the coordinator's alone.
  std::string outage;
};

/// A setting that a role or a database has for itself.
struct Override {
  std::string name;
  std::string value;
  std::string holder;  // As ALTER takes it: `ROLE "etl" IN DATABASE "shop"`.

  [[nodiscard]] std::string ResetSql() const { return "ALTER " + holder + " RESET " + name + ';'; }
};

/// One check's turn. The session is read-only, and its search path is just pg_catalog. A check
/// that throws is reported as failed, and keeps what it had found.
struct Exam {
  Server& server;
  const Options& options;
  Job& job;
  Records& records;

  std::vector<Finding> findings;
  std::vector<Measure> measures;
  Gaps gaps;  // With any, the check is reported as partial.

  pg::Result Ask(const std::string& sql, const std::vector<std::string>& parameters = {}) {
    return server.connection.Query(sql, parameters);
  }
  NodeRows AskNodes(const NodeQuery& query) { return health::AskNodes(server, query, gaps); }
  /// `condition` is SQL on their `name`.
  std::vector<Override> ReadOverrides(const std::string& condition);

  /// The finding needs no `check`.
  void Find(Finding finding);
  /// Draws nothing if there are no bars.
  void Draw(std::string title, Measure::Unit unit, std::vector<Measure::Bar> bars);
  /// The same for just the longest bars, in order.
  void DrawLargest(std::string title, Measure::Unit unit, std::vector<Measure::Bar> bars);

  const Activity& activity();
  const Inventory& inventory();
  const Statistics& statistics();

  /// A node's name, in which the one connected to is `the coordinator` or `the server`.
  [[nodiscard]] std::string NameOf(const std::string& node) const;
};

inline Severity WarningIf(bool condition) {
  return condition ? Severity::kWarning : Severity::kInfo;
}
inline double Ratio(auto part, auto whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

/// NULL reads as 0.
double Real(const pg::Row& row, int column);
/// `37%`, of a share from 0 to 1.
std::string Percent(double share);
/// `a, b, c and 7 more`
std::string Some(const std::vector<std::string>& names);
/// The text as one word of a shell command.
std::string ShellWord(std::string_view text);
/// `sql`, after a comment that says where to run it if that is not the node connected to.
std::string ToRunOn(const std::string& node, const std::string& sql);
/// A line of SQL comment, which no name in `text` can end early.
std::string Comment(std::string text);

}  // namespace caravan::health::doctor
