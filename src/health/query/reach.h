#pragma once

#include <map>
#include <set>
#include <string>

#include "health/query/session.h"

namespace caravan::health::query {

/// What running a statement may reach: the functions that it names, and those in its views and in
/// the bodies of the database's own SQL and PL/pgSQL functions. It goes by names alone, so what is
/// true of any overload counts.
struct Reach {
  Reach(Session& session, const std::string& sql);

  std::set<std::string> volatile_functions;
  /// Those that may act where a rollback does not reach: on other nodes, files, slots or sessions.
  std::set<std::string> unsafe_functions;
  std::set<std::string> aggregates_and_sets;  // Whatever does not give one value for one row.
  std::set<std::string> own_functions;        // Neither the server's nor an extension's.
  std::map<std::string, std::string> views;   // With their definitions.
};

}  // namespace caravan::health::query
