#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/source.h"
#include "files/read/listing.h"
#include "files/read/open.h"

namespace caravan::files {

/// How deep arrays, objects and structs may be nested.
inline constexpr int kMaxNesting = 256;

/// What the readers of one table share. It outlives them and their slices.
struct Reading {
  ReadOptions options;
  Job& job;
  std::atomic<int64_t> rejected = 0;

  void Reject(const BadRow& row) {
    job.Reject(row);
    ++rejected;
  }
  /// Rejects the `bad` rows of a batch, by index, and hands over the others if there are any.
  void HandOver(const Batch& batch, const std::map<int64_t, BadRow>& bad,
                const BatchHandler& handle);
};

/// Bounds of a column's values in one part of a table, as text. Unset where they are not known.
struct Range {
  std::optional<std::string> min;
  std::optional<std::string> max;
};
using RangeOf = std::function<Range(size_t part, const std::string& column)>;
/// Tells for each of some files or row groups whether it may hold a row that the user asked for.
using Pruner = std::function<std::vector<bool>(size_t parts, const RangeOf&)>;

/// What to read of each file.
struct ReadPlan {
  Table stored;                // All the columns that the files hold, with their final types.
  std::vector<bool> guessed;   // For each of them: nothing but a sample speaks for its type.
  std::vector<size_t> wanted;  // Indices into `stored`, in the order of a batch's arrays.
  Pruner pruner;               // May be null.
  size_t files = 1;

  /// Where each wanted column is among a file's own. Throws unless it has just the stored ones.
  [[nodiscard]] std::vector<size_t> Locate(const std::vector<std::string>& names,
                                           const std::string& file) const;
};

/// One file of one format. Its slices stay valid after it is gone.
class FileReader {
 public:
  virtual ~FileReader() = default;

  /// The columns that the file declares or its first rows suggest: none if it is empty. A column
  /// of nothing but NULLs has Arrow's null type.
  virtual Table Describe() = 0;
  /// The whole table, if this file is a part of one that Caravan partitioned.
  virtual std::optional<Table> DescribeWhole() { return std::nullopt; }

  /// Whether later rows may bring columns that Describe() did not see.
  [[nodiscard]] virtual bool may_have_more_columns() const { return false; }

  /// Called once, before NextSlice(). `plan` outlives the slices.
  virtual void Start(const ReadPlan& plan) = 0;
  /// As in Source. An array may have another type than its column, where files differ.
  virtual std::optional<Slice> NextSlice() = 0;
};

std::unique_ptr<FileReader> OpenCsv(const InputFile& file, Reading& reading);
std::unique_ptr<FileReader> OpenJsonLines(const InputFile& file, Reading& reading);
std::unique_ptr<FileReader> OpenParquet(const InputFile& file, Reading& reading);
std::unique_ptr<FileReader> OpenArrow(const InputFile& file, Reading& reading);

std::unique_ptr<FileReader> OpenFile(const InputFile& file, Reading& reading);

/// Throws if there are too many columns, or two of one name.
void CheckColumnNames(const std::vector<std::string>& names, const std::string& file);

}  // namespace caravan::files
