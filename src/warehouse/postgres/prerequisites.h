#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/table.h"
#include "pg/connection.h"

namespace caravan::postgres {

/// The schemas and types that new tables need and the database lacks.
class Prerequisites {
 public:
  /// With `faithful`, partitions stay in their own schemas, which are then needed too.
  explicit Prerequisites(Job& job, bool faithful = false) : job_(job), faithful_(faithful) {}

  /// Finds what `table` needs, changing nothing, and makes its types safe to put in SQL. A type
  /// that a file names and the database lacks gives way to its base type.
  void Plan(pg::Connection& session, Table& table);
  /// The same but for schemas, for columns that join a table.
  void PlanTypes(pg::Connection& session, Table& table);

  void Create(pg::Connection& session);
  /// Drops what Create() made, unless something has come to depend on it.
  void Undo(pg::Connection& session) const;

 private:
  struct Step {
    std::string create;
    std::string drop;
  };

  void NeedSchema(pg::Connection& session, const std::string& schema);
  bool HasType(pg::Connection& session, const std::string& type);

  Job& job_;
  bool faithful_;
  std::set<std::string> schemas_;
  std::map<std::string, bool> types_;  // Whether each exists or is planned.
  std::vector<Step> steps_;
  size_t done_ = 0;
};

}  // namespace caravan::postgres
