#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "archive/facts.h"
#include "archive/guide.h"
#include "delta/statistics.h"
#include "files/write/encoding.h"
#include "files/write/parquet_footer.h"
#include "store/checksum.h"

namespace caravan::archive {

/// The values in a row group of a fresh file.
inline constexpr int64_t kFreshGroupBytes = 4 << 20;

/// How a file is laid out.
struct Design {
  std::shared_ptr<arrow::Schema> schema;

  std::vector<int> sort_by;  // Places in the schema.
  std::vector<int> blooms;
  std::set<std::string> left_out;  // The damaged inputs of its plan, which its footer names.

  /// The columns that have statistics in the log.
  [[nodiscard]] std::vector<int> measured() const;
};

/// Writes one Parquet file, and works out what the log must say of it.
class FileWriter {
 public:
  using Emit = std::function<void(const arrow::BufferVector&)>;

  struct RowGroup {
    files::Piece piece;
    arrow::BufferVector blooms;
    Facts facts;
  };

  FileWriter(Design design, Emit emit);

  /// Makes row groups of about `bytes` of values each. Safe from any thread.
  [[nodiscard]] std::vector<RowGroup> Encode(const arrow::RecordBatchVector& rows,
                                             int64_t bytes) const;
  void Add(const RowGroup& group);
  /// Of what was added. The caller fills in the rest before Finish().
  [[nodiscard]] Facts& facts() { return facts_; }
  /// The entry has no path yet.
  delta::Add Finish();

 private:
  [[nodiscard]] RowGroup EncodeGroup(const arrow::RecordBatchVector& rows,
                                     files::Encoder& encoder) const;
  void Write(const arrow::BufferVector& buffers);

  Design design_;
  Emit emit_;
  std::unique_ptr<files::Encoding> encoding_;
  std::shared_ptr<parquet::FileMetaData> first_;  // Has the schema that `footer_` refers to.
  std::optional<files::ParquetFooter> footer_;
  delta::Statistics statistics_;
  store::Checksum checksum_;
  Guide guide_;
  Facts facts_;
  int64_t size_ = 0;
};

}  // namespace caravan::archive
