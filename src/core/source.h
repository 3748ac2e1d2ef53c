#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/batch.h"
#include "core/job.h"
#include "core/table.h"

namespace caravan {

using BatchHandler = std::function<void(const Batch&)>;

/// A part of a table that one thread reads while others read the rest.
struct Slice {
  int64_t weight = 0;  // Its share of Source::weight().
  /// Hands over the rows in order. Returns only if that was all of them.
  std::function<void(const BatchHandler&)> read;
};

/// Which rows and columns the user asked for.
struct Selection {
  std::vector<std::string> columns;  // Empty: all.
  std::string where;
  std::string query;
  std::string snapshot;    // One that PostgreSQL exported, to read under in place of a new one.
  bool rows_only = false;  // No table will be made like it, so its definition may lack the rest.
};

/// One table's rows. Holds next to nothing until the first NextSlice() or after Finish(), since a
/// job may have thousands.
class Source {
 public:
  virtual ~Source() = default;

  [[nodiscard]] virtual const Table& table() const = 0;
  /// The table or file, for people.
  [[nodiscard]] virtual std::string label() const = 0;
  /// Roughly the bytes to read, for progress and planning; 0 if unknown.
  [[nodiscard]] virtual int64_t weight() const = 0;

  [[nodiscard]] virtual Route route() const { return {}; }

  /// Allows Batch::raw from now on.
  virtual void AllowRaw() {}

  /// The slices in order, each of about Limits::slice_bytes(), then nullopt. Called by one thread
  /// at a time while earlier slices are being read; the heavy work belongs in Slice::read.
  virtual std::optional<Slice> NextSlice() = 0;

  /// Called once all slices have been read. Throws unless they were the whole table.
  /// Returns the number of rows that went to Job::Reject() instead of into a batch.
  virtual int64_t Finish() { return 0; }
};

/// Gives the same rows anew each time, for work that needs several passes.
using Reopen = std::function<std::unique_ptr<Source>()>;

}  // namespace caravan
