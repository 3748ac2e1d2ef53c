#pragma once

#include <stop_token>
#include <string>

#include "pg/connection.h"
#include "warehouse/kind.h"

namespace caravan::health {

using warehouse::Kind;

/// A session on a database, and what sort of server has it.
struct Server {
  /// Connects. Throws Error if it cannot.
  Server(const pg::Address& address, std::stop_token stop);

  pg::Connection connection;
  Kind kind;
  std::string label;  // The URL with no password, for people.

  [[nodiscard]] bool is_greenplum() const { return kind == Kind::kGreenplum; }
  [[nodiscard]] bool is_citus() const { return kind == Kind::kCitus; }
  /// Of the PostgreSQL inside: 90426 for Greenplum 6.
  [[nodiscard]] int version() const { return connection.server_version(); }
};

}  // namespace caravan::health
