#pragma once

#include <arrow/type_fwd.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "archive/data_file.h"
#include "core/source.h"
#include "files/read/file_reader.h"

namespace caravan::archive {

/// Rules out the files and row groups in which no row can meet the user's condition. Safe from any
/// thread.
class Pruning {
 public:
  struct Groups {
    std::vector<int> kept;  // By the footer that the file has then.
    int64_t of = 0;
  };

  /// `pruner` is for `selection` on `table`, and may be null.
  Pruning(const Table& table, const Selection& selection, files::Pruner pruner, Job& job);

  /// By their days and the log's statistics.
  [[nodiscard]] std::vector<delta::Add> ChooseFiles(std::vector<delta::Add> files) const;
  /// By its guide, its footer and its Bloom filters. Reads as much of the footer as that takes.
  [[nodiscard]] Groups ChooseGroups(DataFile& file, const delta::Add& entry) const;

 private:
  [[nodiscard]] std::vector<bool> MayMatch(size_t parts, const files::RangeOf& range_of) const;
  [[nodiscard]] bool MayHoldValues(const DataFile& file, int group) const;

  Table table_;
  files::Pruner pruner_;
  /// A row can match only if it has one of these in each of these columns.
  std::map<std::string, std::shared_ptr<arrow::Array>> values_;
};

}  // namespace caravan::archive
