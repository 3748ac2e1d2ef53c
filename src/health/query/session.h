#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "health/query/bounds.h"
#include "health/query/rows.h"
#include "health/server.h"

namespace caravan::health::query {

/// A statement was still running at the session's timeout.
class TimedOut : public Error {
 public:
  using Error::Error;
};

struct Answer {
  double seconds = 0;  // Until the last row had arrived.
  Rows rows;
};

/// Runs SQL that users wrote. Each call sends one statement, in a read-only transaction that is
/// never committed; the calls up to End() share its snapshot. A statement that calls a function
/// whose effects would outlast that is not run: see Reach. What remains is a function that is
/// falsely declared STABLE, or is called by a cast, a policy or an aggregate.
///
/// A call throws pg::ServerError, TimedOut, or another Error if the connection is lost. That ends
/// the transaction, and the next call starts anew, on a new connection if need be.
class Session {
 public:
  /// Connects.
  Session(std::string url, const Bounds& bounds, std::stop_token stop);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] double timeout_seconds() const;

  /// The columns that a statement would give. The server only parses it and looks up its names.
  std::vector<pg::Result::Field> Describe(const std::string& sql);
  /// What `EXPLAIN (options)` prints.
  std::string Explain(const std::string& sql, const std::string& options);
  /// The same with ANALYZE, which runs it.
  std::string Measure(const std::string& sql, const std::string& options);
  /// Refuses any statement that is not a query.
  Answer Run(const std::string& sql);
  /// For Caravan's own questions to the catalog.
  pg::Result Ask(const std::string& sql, const std::vector<std::string>& parameters = {});

  /// Lets go of the snapshot and the locks.
  void End();

 private:
  void Connect();
  void Begin();
  void RequireSafe(const std::string& sql);
  void Guard(const std::function<void(pg::Connection&)>& statement);

  std::string url_;
  std::chrono::microseconds timeout_;
  std::vector<std::string> allowed_functions_;
  std::stop_token stop_;
  std::stop_source hang_up_;  // Of the present connection.
  std::optional<Server> server_;
  Kind kind_ = Kind::kPostgres;
  int version_ = 0;
  bool has_old_strings_ = false;
  std::string label_;
};

}  // namespace caravan::health::query
