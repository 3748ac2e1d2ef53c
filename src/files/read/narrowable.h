#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/source.h"
#include "files/read/file_reader.h"

namespace caravan::files {

/// A source that can leave out what is not needed.
class Narrowable : public Source {
 public:
  /// From now on, gives only these columns (all, if there are none), and may leave out the files
  /// and row groups that `pruner`, unless it is null, rules out. Call it before NextSlice().
  virtual void Narrow(const std::vector<std::string>& columns, Pruner pruner) = 0;
};

/// Reads all of `source`, and drops the other columns afterwards.
std::unique_ptr<Narrowable> MakeNarrowable(std::unique_ptr<Source> source);

}  // namespace caravan::files
