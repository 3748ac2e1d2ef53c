#include "warehouse/greenplum/routes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "warehouse/greenplum/listen.h"
#include "warehouse/greenplum/statements.h"

namespace caravan::greenplum {
namespace {

constexpr auto kProbeTime = std::chrono::seconds(5);

bool DemandsTls(const pg::Connection& session) {
  const std::string mode = session.Option("sslmode");
  return mode == "require" || mode.starts_with("verify") ||
         session.Option("gssencmode") == "require";
}

Route Parallel(const std::string& name, int segments) {
  return {name,
          fmt::format("{} segments side by side, {}", segments,
                      name == kGpfdist ? "through an external table" : "each with its own COPY")};
}

}  // namespace

Routes::Routes(const Cluster& cluster, pg::Connection& session, warehouse::Access access, Job& job)
    : cluster_(cluster),
      address_(session.address()),
      access_(std::move(access)),
      job_(job),
      demands_tls_(DemandsTls(session)),
      options_(ParseListen(access_.listen)) {
  if (options_.listen.empty()) options_.listen = LocalAddress(session.socket());
  options_.advertise = access_.advertise;
  options_.tls_folder = access_.tls_folder;
}

Route Routes::Choose(const Need& need) {
  const std::string& wanted = access_.route;
  if (wanted == kCoordinator) return {wanted, "as asked"};
  if (wanted == kGpfdist || wanted == kSegments) {
    const std::string obstacle = Obstacle(wanted, need);
    if (obstacle.empty()) return Parallel(wanted, cluster_.segments);
    throw Error(fmt::format("{}: the route {} {}", need.label, wanted, obstacle));
  }
  if (!need.prefers_coordinator.empty()) return {kCoordinator, need.prefers_coordinator};

  // Each direction has the route first that costs the segments least.
  std::vector<std::string> obstacles;
  for (const char* route :
       need.loading ? std::array{kSegments, kGpfdist} : std::array{kGpfdist, kSegments}) {
    const std::string obstacle = Obstacle(route, need);
    if (obstacle.empty()) return Parallel(route, cluster_.segments);
    if (obstacles.empty() || !obstacles.front().ends_with(obstacle)) {
      obstacles.push_back(fmt::format("{} {}", route, obstacle));
    }
  }
  const std::string reason = fmt::to_string(fmt::join(obstacles, "; "));
  job_.Note("large tables go through the coordinator, which is slow: " + reason);
  return {kCoordinator, reason};
}

Endpoint& Routes::endpoint() {
  if (endpoint_) return *endpoint_;
  // On the coordinator's own host, the database's socket says nothing about the network.
  if (ParseListen(access_.listen).listen.empty() && IsLoopback(options_.listen)) {
    options_.listen = LocalAddressTowards(cluster_.segment_address);
  }
  endpoint_ = std::make_unique<Endpoint>(options_);
  return *endpoint_;
}

std::string Routes::Obstacle(const std::string& route, const Need& need) {
  if (route == kSegments) {
    if (!cluster_.may_run_programs) return "needs a superuser, or pg_execute_server_program";
    if (!need.against_segments.empty()) return need.against_segments;
  } else if (!(need.loading ? cluster_.may_read_gpfdist : cluster_.may_write_gpfdist)) {
    return fmt::format("needs ALTER ROLE {} CREATEEXTTABLE (type='{}', protocol='gpfdist')",
                       QuoteName(cluster_.role), need.loading ? "readable" : "writable");
  }
  if (demands_tls_ && access_.tls_folder.empty() && !access_.allow_plaintext) {
    return "would be plaintext, but the URL demands TLS; give --tls FOLDER or --allow-plaintext";
  }
  if (!silence_.empty()) return silence_;
  const auto [probe, is_new] = probes_.try_emplace({route, need.loading});
  if (is_new) probe->second = Probe(route, need.loading);
  return probe->second;
}

std::string Routes::Probe(const std::string& route, bool loading) {
  std::stop_source stop;
  const std::stop_callback cancel(job_.stop_token(), [&stop] { stop.request_stop(); });
  pg::Connection session(address_, stop.get_token());
  session.Execute("BEGIN; SET gpfdist_retry_timeout = 3; SELECT 1 FROM gp_dist_random('gp_id')");

  Feed feed(endpoint());
  feed.Finish();
  const Drain drain(endpoint());
  const std::vector<Column> columns = {{.name = "a", .type = "int"}};
  const std::string table = "caravan_probe";
  std::string sql;
  if (route == kSegments) {
    sql = fmt::format("CREATE TEMP TABLE {0} (a int) DISTRIBUTED RANDOMLY; COPY {0} FROM {1}",
                      table, DownloadSql(feed));
  } else if (loading) {
    sql = fmt::format("{} SELECT count(*) FROM {}", ReadableTableSql(table, columns, feed), table);
  } else {
    sql = fmt::format("{} INSERT INTO {} SELECT generate_series(1, {})",
                      WritableTableSql(table, columns, {}, drain), table, 20 * cluster_.segments);
  }

  const std::string advice = fmt::format(
      "needs the segments to reach {}: open that port, or give --listen and --advertise",
      endpoint().authority());
  auto outcome = std::async(std::launch::async, [&] { return session.Attempt(sql); });
  if (outcome.wait_for(kProbeTime) == std::future_status::timeout) {
    stop.request_stop();
    return silence_ = advice + " (no answer)";
  }
  const auto error = outcome.get();
  if (!error) return "";
  const std::string_view cause = Trim(error->what());
  if (error->state().starts_with("42")) return fmt::format("was refused: {}", cause);
  return fmt::format("{} ({})", advice, cause.substr(0, cause.find('\n')));
}

}  // namespace caravan::greenplum
