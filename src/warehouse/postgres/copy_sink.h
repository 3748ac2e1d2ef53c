#pragma once

#include <memory>
#include <string>

#include "core/sink.h"
#include "pg/pool.h"

namespace caravan::postgres {

/// Rows on their way into one relation. Its batches have exactly `columns`.
struct Load {
  TableName relation;
  std::string label;  // The table that the user knows it as.
  std::vector<Column> columns;
  std::string hint;  // For a value that does not fit.
  /// The session that all rows must go through, inside its transaction. If it is null, the
  /// relation is hidden, and any session of `pool` may commit to it.
  pg::Pool::Lease session;
  pg::Pool* pool = nullptr;
  bool as_text = false;  // The server parses text faster than binary.
};

/// For a route that sends rows without their line numbers.
[[noreturn]] void ThrowRefused(const Load& load, const pg::ServerError& error);

/// Loads with COPY FROM, over one session or one for each thread.
std::unique_ptr<Sink> OpenCopySink(Load load, Job& job);

}  // namespace caravan::postgres
