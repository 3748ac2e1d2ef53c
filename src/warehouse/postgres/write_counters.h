#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "pg/connection.h"

namespace caravan::postgres {

/// How a cluster, whose tables take no triggers, shows that they were written to.
class WriteCounters {
 public:
  /// The statistics of the relation `oid`.
  static constexpr const char* kWritesSql =
      "pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + "
      "pg_stat_get_tuples_deleted(oid)";

  virtual ~WriteCounters() = default;

  /// For each relation that has one, a text that changes with each write, in that transaction.
  virtual std::map<uint32_t, std::string> ReadWitnesses(pg::Connection& /*session*/,
                                                        std::span<const uint32_t> /*relations*/) {
    return {};
  }
  /// How many rows the statistics say were ever written to each, counting one copy of each row.
  virtual std::map<uint32_t, int64_t> CountWrites(pg::Connection& session,
                                                  std::span<const uint32_t> relations) = 0;
};

}  // namespace caravan::postgres
