#pragma once

#include <map>
#include <memory>
#include <string>

#include "warehouse/greenplum/endpoint/endpoint.h"
#include "warehouse/greenplum/layouts.h"
#include "warehouse/warehouse.h"

namespace caravan::greenplum {

inline constexpr const char* kGpfdist = "gpfdist";
inline constexpr const char* kSegments = "segments";
inline constexpr const char* kCoordinator = "coordinator";

/// What one table asks of a route.
struct Need {
  std::string label;
  bool loading = false;
  std::string prefers_coordinator;  // Why it would be as good or better; empty if it is not.
  std::string against_segments;     // Why that route cannot work.
};

/// Finds the fastest route that the role's privileges and the network allow.
class Routes {
 public:
  Routes(const Cluster& cluster, pg::Connection& session, warehouse::Access access, Job& job);

  /// Throws if the user's --route cannot work. A fallback is noted, with what to grant or open.
  Route Choose(const Need& need);

  /// Listens from the first call on.
  Endpoint& endpoint();

  /// Why the route cannot be taken; empty if it can.
  std::string Obstacle(const std::string& route, const Need& need);

 private:
  /// Has the segments call, with a statement like the real one.
  std::string Probe(const std::string& route, bool loading);

  Cluster cluster_;
  pg::Address address_;
  warehouse::Access access_;
  Job& job_;
  bool demands_tls_;
  EndpointOptions options_;
  std::unique_ptr<Endpoint> endpoint_;
  std::map<std::pair<std::string, bool>, std::string> probes_;
  std::string silence_;  // Set once a probe has had no answer, which holds for every route.
};

}  // namespace caravan::greenplum
