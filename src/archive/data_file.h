#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "archive/facts.h"
#include "archive/guide.h"
#include "storage/folder.h"

namespace parquet {
class FileMetaData;
}

namespace caravan::archive {

using RowsHandler = std::function<void(const std::shared_ptr<arrow::RecordBatch>&)>;

/// One Parquet file of an archive. Whatever is wrong with the file itself throws delta::Damage.
/// Once it has a footer it is safe from any thread.
class DataFile {
 public:
  /// Fetches it, checks its checksum if the entry has one, and reads its footer.
  static std::unique_ptr<DataFile> OpenWhole(storage::Folder& folder, const delta::Add& entry);
  /// Reads nothing yet, and adds what it reads later to `bytes_read`.
  static std::unique_ptr<DataFile> OpenRanges(storage::Folder& folder, const delta::Add& entry,
                                              std::atomic<int64_t>& bytes_read);

  [[nodiscard]] std::optional<Guide> ReadGuide(Place place) const;
  void ReadFooter();
  /// Just the part about the row groups from `first` to `last`, which then count from 0.
  void ReadFooter(const Guide& guide, Place guide_place, size_t first, size_t last);

  [[nodiscard]] const parquet::FileMetaData& footer() const { return *footer_; }
  [[nodiscard]] const std::string& label() const { return label_; }
  /// After OpenWhole().
  [[nodiscard]] const std::string& checksum() const { return checksum_; }
  /// Where its guide lies, by its own footer.
  [[nodiscard]] Place guide_place() const;
  /// See kLeftOutKey.
  [[nodiscard]] std::set<std::string> left_out() const;
  [[nodiscard]] std::vector<int> all_groups() const;
  /// -1 if it lacks the column.
  [[nodiscard]] int Find(const std::string& column) const;

  /// False only if the column's Bloom filter rules out all of `values`.
  [[nodiscard]] bool MayHold(int group, int column, const arrow::Array& values) const;
  /// Gives batches of up to `rows` rows in `schema`, with NULLs for the columns that it lacks.
  void Read(const std::vector<int>& groups, const std::shared_ptr<arrow::Schema>& schema,
            int64_t rows, const RowsHandler& handle) const;

 private:
  DataFile(std::shared_ptr<arrow::io::RandomAccessFile> input, const storage::Folder& folder,
           const delta::Add& entry);

  [[nodiscard]] std::shared_ptr<arrow::Buffer> ReadAt(Place place) const;
  void ParseFooter(const std::string& bytes);
  /// Runs `work`, and says which file the library's exceptions are about.
  void Guarded(const std::function<void()>& work) const;
  [[noreturn]] void Fail(std::string_view why) const;

  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::string label_;
  int64_t size_;
  std::string checksum_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  int64_t footer_start_ = 0;
  std::atomic<int64_t>* bytes_read_ = nullptr;
};

}  // namespace caravan::archive
