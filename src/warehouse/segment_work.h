#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/table.h"

namespace caravan::warehouse {

/// A cluster's segments, ready for one table.
struct Segments {
  int count = 0;
  /// Runs a shell command on each, with two more arguments: the segment's number, and `count`.
  /// Returns the server's count of rows. If a command fails, the Error quotes its standard error.
  std::function<int64_t(const std::string& command)> run;
};

/// Has a program on each segment take or give the rows, as COPY text, so that none come here.
/// The table's Source then has no slices and its Sink no writers: Finish() makes these calls.
class SegmentWork {
 public:
  virtual ~SegmentWork() = default;

  /// The command reads its segment's share of `rows` from standard input. It is not told if the
  /// statement fails, and may see a clean end.
  virtual void Export(const Table& rows, const Segments& segments) = 0;

  /// The command writes any share of the rows, with these columns, to standard output.
  /// `hint` is for a value that does not fit. Returns how many rows were stored.
  virtual int64_t Load(const std::vector<Column>& columns, const std::string& hint,
                       const Segments& segments) = 0;
};

}  // namespace caravan::warehouse
