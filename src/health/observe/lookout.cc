#include "health/observe/lookout.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "core/sleep.h"
#include "core/units.h"
#include "health/observe/resource_groups.h"

namespace caravan::health {

using namespace std::chrono_literals;

void Lookout::Connect() {
  if (server_ && !part_->stop_token().stop_requested()) return;
  server_.reset();
  part_.emplace(job_, job_.limits());
  Within(std::max<std::chrono::microseconds>(timeout_, 5s), [this] {
    Server& server =
        server_.emplace(pg::Address{.url = url_, .bypass_group = true}, part_->stop_token());
    const int64_t milliseconds = std::clamp<int64_t>(timeout_ / 1ms, 1, INT32_MAX);
    std::string settings =
        "SET search_path = pg_catalog; SET default_transaction_read_only = on;"
        "SET lock_timeout = 100;";
    if (server.version() >= 110000) settings += "SET jit = off;";
    if (server.is_greenplum()) settings += "SET optimizer = off;";
    if (server.is_citus()) {
      // To hide shards, Citus would lock every table that a query meets in pg_class.
      settings += fmt::format(
          "SET citus.override_table_visibility = off; SET citus.node_connection_timeout = {};",
          std::clamp<int64_t>(milliseconds / 3, 1000, 10000));
    }
    server.connection.Execute(fmt::format("{} SET statement_timeout = {}", settings, milliseconds));
    has_groups_ = server.is_greenplum() && AreGroupsOn(server);
  });
}

void Lookout::Run(const std::function<void(Server&, Job&)>& work) {
  Connect();
  Within(timeout_, [&] {
    if (has_groups_) BypassGroupIfFull(*server_);
    work(*server_, *part_);
  });
}

void Lookout::Within(std::chrono::microseconds time, const std::function<void()>& work) {
  // The server's own timeout is no use while it waits for a node that hangs.
  const std::jthread watchdog([this, time](const std::stop_token& done) {
    if (SleepUnlessStopped(time, done)) part_->Cancel();
  });
  try {
    work();
  } catch (const Error& error) {
    server_.reset();
    job_.ThrowIfCancelled();
    if (error.kind() != ErrorKind::kCancelled) throw;
    throw Silence("no answer within " + Duration(std::chrono::duration<double>(time).count()));
  }
}

}  // namespace caravan::health
